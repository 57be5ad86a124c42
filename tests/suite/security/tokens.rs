//! Token login, against an issuer that the test runs on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};
use threescore_tests::Server;

use super::{files_holding, log_in};

const ANN: &str = "ann@corp.example";

struct Issuer {
    url: String,
    key: EcdsaKeyPair,
}

fn new_key() -> EcdsaKeyPair {
    let random = SystemRandom::new();
    let document = EcdsaKeyPair::generate_pkcs8(&ES256, &random).unwrap();
    EcdsaKeyPair::from_pkcs8(&ES256, document.as_ref(), &random).unwrap()
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

fn unsigned(algorithm: &str, claims: &Value) -> String {
    format!(
        "{}.{}",
        encode(json!({"alg": algorithm, "kid": "one"}).to_string()),
        encode(claims.to_string())
    )
}

fn signed(key: &EcdsaKeyPair, claims: &Value) -> String {
    let body = unsigned("ES256", claims);
    format!("{body}.{}", encode(key.sign(&SystemRandom::new(), body.as_bytes()).unwrap()))
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

impl Issuer {
    fn start() -> Self {
        let (socket, key) = (TcpListener::bind("127.0.0.1:0").unwrap(), new_key());
        let url = format!("http://{}", socket.local_addr().unwrap());
        let (x, y) = key.public_key().as_ref()[1..].split_at(32);
        let keys = json!({"keys": [{"kty": "EC", "crv": "P-256", "kid": "one", "x": encode(x), "y": encode(y)}]});
        let description = json!({"issuer": url, "jwks_uri": format!("{url}/keys")});
        std::thread::spawn(move || {
            for mut client in socket.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let body = if request[0].starts_with("GET /keys ") { &keys } else { &description };
                write!(client, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}").unwrap();
            }
        });
        Self { url, key }
    }

    fn server(&self) -> Server {
        let url = &self.url;
        Server::with_config(&format!(
            "[tokens]\nissuer = \"{url}\"\naudience = \"dw\"\n[audit]\nserver = true"
        ))
    }

    /// Ann's, with one changed; to null, left out.
    fn claims(&self, name: &str, value: Value) -> Value {
        let mut claims = json!({"iss": self.url, "aud": "dw", "sub": ANN, "exp": now() + 600});
        claims[name] = value;
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        claims
    }

    fn token(&self, name: &str, value: Value) -> String {
        signed(&self.key, &self.claims(name, value))
    }
}

#[tokio::test]
async fn only_a_sound_token_is_accepted_and_none_is_kept() {
    let issuer = Issuer::start();
    let server = issuer.server();
    let admin = server.connect().await;
    admin.run(&format!("CREATE USER [{ANN}] FROM EXTERNAL PROVIDER")).await;
    let sound = issuer.claims("groups", json!([]));
    let good = signed(&issuer.key, &sound);
    let ann = log_in(&server, ANN, &good).await.unwrap();
    assert_eq!(ann.value("SELECT USER_NAME(), SUSER_SNAME()").await, format!("{ANN} {ANN}"));

    let public_key =
        ring::hmac::Key::new(ring::hmac::HMAC_SHA256, issuer.key.public_key().as_ref());
    let symmetric = unsigned("HS256", &sound);
    let bad = [
        ("expired", issuer.token("exp", json!(now() - 30))),
        ("everlasting", issuer.token("exp", Value::Null)),
        ("early", issuer.token("nbf", json!(now() + 300))),
        ("wrong audience", issuer.token("aud", json!("mail"))),
        ("no audience", issuer.token("aud", Value::Null)),
        ("wrong issuer", issuer.token("iss", json!("https://other.example"))),
        ("another's", issuer.token("sub", json!("bob@corp.example"))),
        ("unsigned", unsigned("none", &sound) + "."),
        ("no signature", unsigned("ES256", &sound) + "."),
        ("wrong key", signed(&new_key(), &sound)),
        (
            "symmetric",
            format!("{symmetric}.{}", encode(ring::hmac::sign(&public_key, symmetric.as_bytes()))),
        ),
        ("a password", "a-mistaken-password".to_owned()),
    ];
    for (what, token) in &bad {
        assert_eq!(log_in(&server, ANN, token).await.err().as_deref(), Some("28P01"), "{what}");
        log_in(&server, ANN, &good).await.unwrap();
    }
    let failures = "SELECT count(*) FROM sys.fn_get_audit_file('server/*', DEFAULT, DEFAULT) WHERE action_id = 'DBAF'";
    assert_eq!(admin.value(failures).await, bad.len().to_string());
    for token in [&good, &bad[0].1, &bad[11].1] {
        let tail = token.rsplit('.').next().unwrap();
        assert!(files_holding(server.data_dir().parent().unwrap(), tail).is_empty());
    }
}

#[tokio::test]
async fn a_group_admits_its_members_with_its_permissions() {
    let issuer = Issuer::start();
    let server = issuer.server();
    let admin = server.connect().await;
    let setup = "CREATE TABLE t (a int); CREATE USER [Analysts] FROM EXTERNAL PROVIDER;
        CREATE USER interns FROM EXTERNAL PROVIDER WITH TYPE = X;
        GRANT SELECT ON t TO analysts; DENY SELECT ON t TO interns";
    admin.run(setup).await;
    let token = |groups| issuer.token("groups", groups);
    assert_eq!(log_in(&server, ANN, &token(json!(["cooks"]))).await.err().unwrap(), "42501");
    let named_like_one = issuer.token("sub", json!("analysts"));
    assert_eq!(log_in(&server, "analysts", &named_like_one).await.err().unwrap(), "42501");

    let member = log_in(&server, "analysts", &token(json!(["cooks", "Analysts"]))).await.unwrap();
    let who = "SELECT USER_NAME(), IS_MEMBER('analysts'), IS_MEMBER('interns'), count(*) FROM t";
    assert_eq!(member.value(who).await, format!("{ANN} 1 0 0"));
    let both = log_in(&server, ANN, &token(json!(["analysts", "interns"]))).await.unwrap();
    assert_eq!(both.error_code("SELECT a FROM t").await, "42501");
    admin.run("DROP USER analysts").await;
    assert_eq!(member.error_code("SELECT a FROM t").await, "42501");
}

#[test]
fn keys_in_the_clear_from_another_machine_are_refused() {
    let server =
        Server::unstarted("[tokens]\nissuer = \"http://issuer.example\"\naudience = \"dw\"");
    let output = server.command().output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("https"));
}
