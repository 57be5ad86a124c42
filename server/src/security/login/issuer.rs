//! The keys with which the issuer signs its tokens.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jsonwebtoken::jwk::Jwk;
use parking_lot::Mutex;
use serde_json::Value as Json;
use threescore_config::Tokens;
use threescore_types::{Result, bail, sql_error};
use ureq::http::Uri;
use ureq::tls::TlsConfig;

/// Keys are asked for again after this long, and kept while the issuer does not answer.
const REFRESH_AFTER: Duration = Duration::from_secs(600);
/// But not for ever, as one of them may have been withdrawn.
const KEPT_AT_MOST: Duration = Duration::from_secs(24 * 3600);
/// A token that names an unknown key makes the server ask again, but no more often than this.
const RETRY_AFTER: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const DOCUMENT_BYTES_MAX: u64 = 1 << 20;

pub struct Issuer {
    config: Tokens,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    keys: Vec<Jwk>,
    fetched: Option<Instant>,
    tried: Option<Instant>,
}

impl Issuer {
    pub fn new(config: &Tokens) -> Result<Self> {
        let issuer = Self { config: config.clone(), known: Mutex::default() };
        match &config.keys_file {
            Some(_) => drop(issuer.fetch()?),
            None => drop(is_local(config.keys_url.as_ref().unwrap_or(&config.issuer))?),
        }
        Ok(issuer)
    }

    /// The key of this id; without an id, the only key. May wait for the issuer.
    pub fn key(&self, id: Option<&str>) -> Option<Jwk> {
        let find = |keys: &[Jwk]| match (id, keys) {
            (None, [only]) => Some(only.clone()),
            _ => keys.iter().find(|key| key.common.key_id.as_deref() == id).cloned(),
        };
        let within = |time: Option<Instant>, limit| time.is_some_and(|it| it.elapsed() < limit);
        let mut known = self.known.lock();
        let is_current = within(known.fetched, REFRESH_AFTER) && find(&known.keys).is_some();
        if !is_current && !within(known.tried, RETRY_AFTER) {
            match self.fetch() {
                Ok(keys) => (known.keys, known.fetched) = (keys, Some(Instant::now())),
                Err(error) => tracing::warn!(%error, "could not get the token issuer's keys"),
            }
            known.tried = Some(Instant::now());
        }
        find(&known.keys).filter(|_| within(known.fetched, KEPT_AT_MOST))
    }

    fn fetch(&self) -> Result<Vec<Jwk>> {
        let document = match (&self.config.keys_file, &self.config.keys_url) {
            (Some(path), _) => {
                parse(&crate::certificate::read(path)?, &path.display().to_string())?
            }
            (None, Some(url)) => get(url)?,
            (None, None) => {
                let issuer = self.config.issuer.trim_end_matches('/');
                let description = get(&format!("{issuer}/.well-known/openid-configuration"))?;
                get(description["jwks_uri"].as_str().unwrap_or_default())?
            }
        };
        // A set may also hold keys of kinds that we do not know.
        let keys = document["keys"].as_array().into_iter().flatten();
        let keys: Vec<Jwk> =
            keys.filter_map(|key| serde_json::from_value(key.clone()).ok()).collect();
        if keys.is_empty() {
            bail!(ConfigFileError, "the token issuer's key set holds no usable key");
        }
        Ok(keys)
    }
}

/// Keys that came in the clear from another machine could be anyone's.
fn is_local(url: &str) -> Result<bool> {
    let uri: Uri = url.parse().unwrap_or_default();
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    match uri.scheme_str() {
        Some("https") => Ok(is_local),
        Some("http") if is_local => Ok(true),
        _ => {
            bail!(ConfigFileError, "a token issuer's keys must come over https, not from \"{url}\"")
        }
    }
}

fn get(url: &str) -> Result<Json> {
    #[expect(deprecated, reason = "ring is the provider that the server is built with")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut settings = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(provider).build())
        .timeout_global(Some(REQUEST_TIMEOUT))
        .https_only(true);
    if is_local(url)? {
        settings = settings.https_only(false).max_redirects(0).proxy(None);
    }
    let body = (settings.build().new_agent().get(url).call()).and_then(|mut reply| {
        reply.body_mut().with_config().limit(DOCUMENT_BYTES_MAX).read_to_vec()
    });
    parse(&body.map_err(|error| sql_error!(IoError, "could not get {url}: {error}"))?, url)
}

fn parse(bytes: &[u8], origin: &str) -> Result<Json> {
    serde_json::from_str(&encoding_rs::UTF_8.decode(bytes).0)
        .map_err(|error| sql_error!(ConfigFileError, "{origin} is not JSON: {error}"))
}
