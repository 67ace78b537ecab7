"""The fakes that are reported. Do not tune the rules on these. The tables are as in `fakes_tuning`."""

PREFIXED = """
installation ghs_{crc}  gh_user ghu_{crc}  runner glrt-{u20}  pypi_upload pypi-AgEIcHlwaS5vcmcCJ{u130}
nuget_push oy2{l43}  cargo_login cio{a32}  temporary_id ASIA{t16}  gemini AIzaSy{u33}
google_bearer ya29.a0{u160}
entra {a3}8Q~{u34}  alibaba_id LTAI5t{a18}  netlify nfp_{a36}  heroku HRKU-AA{u58}  circle CCIPAT_{a22}_{h40}
buildkite bkua_{h40}  stripe_sandbox sk_test_51{a97}  square_secret sq0csp-{u43}  shopify_shared shpss_{h32}
slack_user xoxp-{d12}-{d12}-{d13}-{h32}  slack_app xapp-1-A{U10}-{d13}-{h64}  twilio_sid SK{h32}
brevo xkeysib-{h64}-{a16}  openai_old sk-{a20}T3BlbkFJ{a20}  openrouter sk-or-v1-{h64}  perplexity pplx-{a48}
xai xai-{a80}  deepseek sk-{h32}  langsmith lsv2_pt_{h32}_{h10}  nvidia nvapi-{u64}  airtable pat{a14}.{h64}
figma figd_{u40}  hubspot pat-na1-{uuid}  sentry sntryu_{h64}  dynatrace dt0c01.{U24}.{U64}
tailscale tskey-auth-k{a10}CNTRL-{a32}  contentful CFPAT-{u43}  atlassian ATATT3xFfGF0{u171}={U8}
service_role {jwt}  asana 2/{d16}/{d16}:{h32}  mailjet {h32}  yandex y0_{u55}  segment sgp_{a64}
"""
NAMED = """
secret_key {b40}  app_secret {h32}  auth_token {uuid}  cohere_api_key {a40}  weather_apikey {h32}
bot_token {u59}  signing_secret {h32}  master_key {b43}=  rollbar_access_token {h32}  secret_key_base {h128}
nextauth_secret {b43}=  hmac_key {h64}  sauce_access_key {uuid}  codecov_token {uuid}  license_key {h40}
private_token {u20}
"""
PASSWORDS = """
postgres_password {a24}  mail_pass {p14}  password {word}@{d4}  db_pwd {a12}  truststore_passwd {p20}
sa_password {word}#{d1}  rabbitmq_default_pass {h24}  wifi_password {phrase}{d1}
"""
CONNECTIONS = """
primary postgresql://etl_user:{u22}@warehouse.corp.net/events?sslmode=require
replica mongodb://reader:{word}{d2}@mongo-0.corp.net:27017,mongo-1.corp.net:27017/logs
queue rediss://default:{a40}@eu1-{l8}.corp.net:6380
mailer smtps://alerts:{a16}@mail.corp.net:465
mirror https://ci-bot:{h40}@git.corp.net/tools/build.git
upload sftp://backup:{a12}@files.corp.net/nightly
legacy jdbc:sqlserver://10.4.1.9:1433;user=reports;password={a18}
bus Endpoint=sb://orders.corp.net/;SharedAccessKeyName=send;SharedAccessKey={b43}=
"""
PLACES = [
    ("compose.yml", "environment:\n  - {NAME}={value}\n"),
    ("ci.yml", 'env:\n  {NAME}: "{value}"\n'),
    ("app.toml", '[service]\n{name} = "{value}"\n'),
    ("app.ini", "[service]\n{name} = {value}\n"),
    ("Makefile", ".PHONY: all\n{NAME} ?= {value}\n"),
    ("boot.py", 'import os\nos.environ["{NAME}"] = "{value}"\n'),
    ("conf.py", 'import os\n{name} = os.environ.get("{NAME}", "{value}")\n'),
    ("config.php", "<?php\ndefine('{NAME}', '{value}');\n"),
    ("setup.rb", "Service.configure do |config|\n  config.{name} = '{value}'\nend\n"),
    ("Keys.cs", 'static class Keys {{\n    public const string {camel} = "{value}";\n}}\n'),
    ("lib.rs", 'fn main() {{\n    let {name} = String::from("{value}");\n}}\n'),
    ("Keys.kt", 'object Keys {{\n    val {camel}: String = "{value}"\n}}\n'),
    ("login.ps1", "Set-StrictMode -Off\n$env:{NAME} = '{value}'\n"),
    ("settings.xml", "<server>\n  <{camel}>{value}</{camel}>\n</server>\n"),
    ("pod.yaml", "- name: {NAME}\n  value: '{value}'\n"),
    ("run.ipynb", '{{"cells": [{{"source": [\n  "{name} = \\"{value}\\"\\n"\n]}}]}}\n'),
]
NAMELESS = [
    ("Main.java", 'class Main {{\n  Api api = new Api("{value}");\n}}\n'),
    ("todo.txt", "For staging:\n{value}\n"),
]
