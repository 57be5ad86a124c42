//! What the server keeps instead of a password: a SCRAM-SHA-256 verifier.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramSecret, gen_salted_password};
use ring::{digest, hmac};

const SALT_BYTES: usize = 16;
/// A client may supply a verifier, and checking a password against it must stay quick.
const ITERATIONS_MAX: usize = 1_000_000;

pub struct Verifier {
    iterations: usize,
    salt: Vec<u8>,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

impl Verifier {
    pub fn from_password(password: &str) -> Self {
        Self::derive(password, &rand::random::<[u8; SALT_BYTES]>(), SCRAM_ITERATIONS)
    }

    pub fn accepts(&self, password: &str) -> bool {
        Self::derive(password, &self.salt, self.iterations).stored_key == self.stored_key
    }

    fn derive(password: &str, salt: &[u8], iterations: usize) -> Self {
        let salted = gen_salted_password(password, salt, iterations);
        let client_key = sign(&salted, b"Client Key");
        Self {
            iterations,
            salt: salt.to_vec(),
            stored_key: digest::digest(&digest::SHA256, &client_key).as_ref().to_vec(),
            server_key: sign(&salted, b"Server Key"),
        }
    }

    /// Stands in for a user who does not exist. No password matches it, and its salt is as steady
    /// as a real one, so the exchange does not show which names exist.
    pub(crate) fn decoy(key: &[u8], user: &str) -> Self {
        Self {
            iterations: SCRAM_ITERATIONS,
            salt: sign(key, user.as_bytes())[..SALT_BYTES].to_vec(),
            stored_key: rand::random::<[u8; 32]>().to_vec(),
            server_key: rand::random::<[u8; 32]>().to_vec(),
        }
    }

    /// The form in which PostgreSQL stores a verifier.
    pub fn to_text(&self) -> String {
        let [salt, stored_key, server_key] =
            [&self.salt, &self.stored_key, &self.server_key].map(|bytes| STANDARD.encode(bytes));
        format!("SCRAM-SHA-256${}:{salt}${stored_key}:{server_key}", self.iterations)
    }

    pub fn from_text(text: &str) -> Option<Self> {
        let (derivation, keys) = text.strip_prefix("SCRAM-SHA-256$")?.split_once('$')?;
        let (iterations, salt) = derivation.split_once(':')?;
        let (stored_key, server_key) = keys.split_once(':')?;
        Some(Self {
            iterations: iterations
                .parse()
                .ok()
                .filter(|count| (1..=ITERATIONS_MAX).contains(count))?,
            salt: STANDARD.decode(salt).ok()?,
            stored_key: STANDARD.decode(stored_key).ok()?,
            server_key: STANDARD.decode(server_key).ok()?,
        })
    }

    pub(crate) fn into_secret(self) -> ScramSecret {
        let Self { iterations, salt, stored_key, server_key } = self;
        ScramSecret::Verifier { salt, iterations, stored_key, server_key }
    }
}

fn sign(key: &[u8], message: &[u8]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message).as_ref().to_vec()
}
