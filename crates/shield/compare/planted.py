"""Writes fake secrets into small files, in the places where people leave real ones."""

import base64
import json
import random
import re
import string
import subprocess
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path

ALNUM = string.digits + string.ascii_uppercase + string.ascii_lowercase
ALPHABETS = {
    "h": "0123456789abcdef",
    "d": string.digits,
    "a": ALNUM,
    "l": string.digits + string.ascii_lowercase,
    "U": string.digits + string.ascii_uppercase,
    "t": string.ascii_uppercase + "234567",
    "u": ALNUM + "-_",
    "b": ALNUM + "+/",
    "p": ALNUM + "!#%*+-@^_",
}
# A variable's name, and its value: `{a24}` is 24 characters of the alphabet `a`.
PREFIXED = """
github_token ghp_{crc}            github_oauth gho_{crc}               gh_pat github_pat_11{U20}_{a59}
gitlab_token glpat-{u20}          npm_token npm_{crc}                  rubygems_api_key rubygems_{h48}
aws_access_key_id AKIA{t16}       maps_key AIzaSy{u33}                 client_secret GOCSPX-{u28}
do_token dop_v1_{h64}             docker_token dckr_pat_{u27}          databricks_token dapi{h32}
stripe_key sk_live_{a99}          stripe_restricted rk_live_{a24}      endpoint_secret whsec_{a32}
slack_bot xoxb-{d12}-{d13}-{a24}  sendgrid_key SG.{u22}.{u43}          mailgun_key key-{h32}
mailchimp_key {h32}-us14          telegram_bot {d10}:AA{u33}           shopify_token shpat_{h32}
openai_key sk-proj-{u74}T3BlbkFJ{u74}  anthropic_key sk-ant-api03-{u93}AA  hf_token hf_{a34}
groq_key gsk_{a20}WGdyb3FY{a24}   replicate_token r8_{a37}             vault_token hvs.CAES{u91}
doppler_token dp.pt.{a43}         linear_key lin_api_{a40}             postman_key PMAK-{h24}-{h34}
pulumi_token pul-{h40}            new_relic_key NRAK-{U27}             square_token sq0atp-{u22}
notion_token ntn_{d11}{a35}       supabase_token sbp_{h40}             sonar_token squ_{h40}
tf_token {a14}.atlasv1.{a67}      planetscale pscale_tkn_{a43}         session_jwt {jwt}
razorpay_key rzp_live_{a14}       klaviyo_key pk_{h34}                 pagerduty_key u+{u18}
slack_url https://hooks.slack.com/services/T{U10}/B{U10}/{a24}
discord_url https://discord.com/api/webhooks/{d19}/{u68}
"""
NAMED = """
aws_secret_access_key {b40}  twilio_auth_token {h32}  datadog_api_key {h32}  algolia_admin_key {h32}
cloudflare_api_token {u40}   heroku_api_key {uuid}    okta_token 00{u40}     mistral_api_key {a32}
jwt_secret {b43}=            session_secret {h64}     client_secret {u43}    encryption_key {h64}
api_key {a32}                access_token {l40}       webhook_secret {a24}   consumer_secret {a50}
"""
PASSWORDS = """
db_password {p16}  smtp_password {a20}  admin_password {word}{d2}!  redis_pass {l24}  keystore_password {p12}
ldap_bind_pw {a14}  mysql_root_password {word}_{d4}  passphrase {phrase}
"""
CONNECTIONS = """
database_url postgres://app:{a18}@db.internal:5432/orders
mongo_uri mongodb+srv://svc:{a16}@cluster0.{l5}.mongodb.net/shop
broker amqps://worker:{u32}@mq.internal/jobs
cache redis://:{h32}@10.2.0.7:6379/0
dsn mysql://billing:{word}{d3}@10.0.3.4/billing
jdbc jdbc:postgresql://db.internal/crm?user=crm&password={a14}
connection Server=sql.internal;Database=hr;Uid=hr;Password={a15};
storage DefaultEndpointsProtocol=https;AccountName=media;AccountKey={b86}==;
"""
WORDS = ["Harbour", "Maple", "Falcon", "Copper", "Juniper", "Saddle", "Winter", "Orbit", "Lantern"]
# A file's name, and its lines. The value is always on the second.
PLACES = [
    (".env", "PORT=8080\n{NAME}={value}\n"),
    ("deploy.sh", "set -eu\nexport {NAME}='{value}'\n"),
    ("settings.py", 'DEBUG = False\n{NAME} = "{value}"\n'),
    ("client.py", 'client = Client(\n    {name}="{value}", retries=3\n)\n'),
    ("config.js", "module.exports = {{\n  {camel}: '{value}',\n}};\n"),
    ("server.ts", "const port = 3000;\nconst {camel} = process.env.{NAME} || '{value}';\n"),
    ("config.json", '{{\n  "{camel}": "{value}"\n}}\n'),
    ("values.yaml", "app:\n  {name}: {value}\n"),
    ("Service.java", 'class Service {{\n  private static final String {NAME} = "{value}";\n}}\n'),
    ("main.go", 'func main() {{\n\t{camel} := "{value}"\n}}\n'),
    ("main.tf", 'provider "cloud" {{\n  {name} = "{value}"\n}}\n'),
    ("Dockerfile", "FROM debian\nENV {NAME}={value}\n"),
    ("app.properties", "server.port=8080\napp.{name}={value}\n"),
    ("web.config", '<appSettings>\n  <add key="{camel}" value="{value}" />\n</appSettings>\n'),
]
# Only a value with a shape of its own can be known here.
NAMELESS = [
    ("run.py", 'import api\napi.connect("{value}")\n'),
    ("notes.md", "# Notes\nUse {value} for now.\n"),
]
KEYS = ["RSA", "ED25519", "EC -pkeyopt ec_paramgen_curve:P-256"]


def fill(shape: str, dice: random.Random) -> str:
    def draw(alphabet: str, count: int) -> str:
        return "".join(dice.choices(ALPHABETS[alphabet], k=count))

    def part(match: re.Match[str]) -> str:
        kind = match[1]
        if kind == "crc":
            body = draw("a", 30)
            return body + "".join(ALNUM[zlib.crc32(body.encode()) // 62**n % 62] for n in range(5, -1, -1))
        if kind == "jwt":
            objects = [{"alg": "HS256", "typ": "JWT"}, {"sub": draw("d", 8), "role": "service"}]
            parts = [json.dumps(one, separators=(",", ":")).encode() for one in objects] + [
                dice.randbytes(32)
            ]
            return ".".join(base64.urlsafe_b64encode(one).decode().rstrip("=") for one in parts)
        if kind == "uuid":
            return str(uuid.UUID(bytes=dice.randbytes(16), version=4))
        if kind in ("word", "phrase"):
            return (
                "".join(dice.sample(WORDS, 2)) if kind == "word" else "-".join(dice.sample(WORDS, 4)).lower()
            )
        return draw(kind[0], int(kind[1:]))

    return re.sub(r"\{(\w+)\}", part, shape)


def fakes(dice: random.Random) -> Iterator[tuple[str, str, str]]:
    """Each one's group, file name and text."""
    groups = {"token": PREFIXED, "named": NAMED, "password": PASSWORDS, "connection": CONNECTIONS}
    for group, table in groups.items():
        cells = table.split()
        places = PLACES + NAMELESS if group in ("token", "connection") else PLACES
        for name, shape in zip(cells[::2], cells[1::2], strict=True):
            camel = re.sub(r"_(.)", lambda match: match[1].upper(), name)
            for file, text in dice.sample(places, 6):
                yield (
                    group,
                    file,
                    text.format(name=name, NAME=name.upper(), camel=camel, value=fill(shape, dice)),
                )
    for algorithm in KEYS * 2:
        command = ["openssl", "genpkey", "-algorithm", *algorithm.split()]
        pem = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        yield "key", "server.pem", pem
        yield "key", "account.json", json.dumps({"private_key": pem}, indent=2)
        yield "key", "signer.py", f'import jwt\nSIGNER = """{pem}"""\n'


def plant(folder: Path, seed: int) -> None:
    """Writes `folder/GROUP/NUMBER/FILE`, with one secret in each file."""
    for number, (group, file, text) in enumerate(fakes(random.Random(seed))):
        path = folder / group / str(number) / file
        path.parent.mkdir(parents=True)
        path.write_text(text)
