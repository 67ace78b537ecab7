"""The fakes that the rules may be tuned on."""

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
