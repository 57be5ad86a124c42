//! Clients for S3 and Azure. Each is told how to sign, or not to: left to itself it would use the
//! identity of the machine.

use std::path::Path;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::azure::{AzureConfigKey, MicrosoftAzure, MicrosoftAzureBuilder};
use object_store::{ClientOptions, RetryConfig};
use percent_encoding::percent_decode_str;
use threescore_config::External;
use threescore_types::{Result, SqlError, bail, sql_error};
use url::Url;

const RETRIES_MAX: usize = 5;
const RETRY_TIME_MAX: Duration = Duration::from_secs(60);
const REQUEST_TIME_MAX: Duration = Duration::from_secs(120);

/// Has no `Debug`, so that it cannot reach a log.
pub enum Credential {
    Signature(String),
    AccountKey(String),
    ServicePrincipal { client: String, authority: String, tenant: String, secret: String },
    ServerIdentity,
    AccessKey { id: String, secret: String },
}

impl Credential {
    /// In a stored credential, an identity of no known kind goes with an account key.
    pub fn new(identity: &str, secret: Option<&str>, is_stored: bool) -> Result<Self> {
        let kind = identity.trim().to_ascii_lowercase();
        if ["managed identity", "managed service identity"].contains(&kind.as_str()) {
            if secret.is_some() {
                bail!(InvalidParameterValue, "identity \"{identity}\" takes no SECRET");
            }
            return Ok(Self::ServerIdentity);
        }
        let Some(secret) = secret.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()) else {
            bail!(InvalidParameterValue, "identity \"{identity}\" needs a SECRET");
        };
        Ok(match (kind.as_str(), identity.trim().split_once('@')) {
            ("shared access signature", _) => {
                Self::Signature(secret.trim_start_matches('?').to_owned())
            }
            ("s3 access key", _) => match secret.split_once(':') {
                Some((id, secret)) if is_token(id) && is_token(secret) => {
                    Self::AccessKey { id: id.to_owned(), secret: secret.to_owned() }
                }
                _ => bail!(InvalidParameterValue, "an S3 key's SECRET must be 'key_id:secret_key'"),
            },
            (_, Some((client, endpoint))) if endpoint.contains("://") => {
                let (authority, tenant) = token_endpoint(endpoint)?;
                Self::ServicePrincipal { client: client.to_owned(), authority, tenant, secret }
            }
            _ if is_stored || kind == "storage account key" => Self::AccountKey(secret),
            _ => {
                return Err(sql_error!(InvalidParameterValue, "unknown identity \"{identity}\"")
                    .hint(
                        "Use 'Shared Access Signature', 'Storage Account Key', 'S3 Access Key', \
                         'Managed Identity' or '<client id>@<token endpoint>'.",
                    ));
            }
        })
    }

    /// As the config file names one.
    pub fn configured(identity: Option<&str>, secret_file: Option<&Path>) -> Result<Option<Self>> {
        let read = |file: &Path| {
            std::fs::read_to_string(file).map_err(|error| {
                sql_error!(ConfigFileError, "could not read \"{}\": {error}", file.display())
            })
        };
        let secret = secret_file.map(read).transpose()?;
        identity.map(|identity| Self::new(identity, secret.as_deref(), false)).transpose()
    }

    pub(super) fn secrets(&self) -> Vec<String> {
        match self {
            Self::ServerIdentity => Vec::new(),
            Self::Signature(token) => {
                let signatures = token.split('&').filter_map(|pair| pair.strip_prefix("sig="));
                let signatures = signatures.filter(|it| !it.is_empty());
                let decoded = |it: &str| percent_decode_str(it).decode_utf8_lossy().into_owned();
                signatures.flat_map(|it| [it.to_owned(), decoded(it)]).collect()
            }
            Self::AccountKey(secret)
            | Self::ServicePrincipal { secret, .. }
            | Self::AccessKey { secret, .. } => vec![secret.clone()],
        }
    }
}

fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// The authority and the tenant of `https://host/tenant/oauth2/...`.
fn token_endpoint(text: &str) -> Result<(String, String)> {
    let parts = Url::parse(text).ok().and_then(|url| {
        let tenant = url.path_segments()?.next().filter(|it| !it.is_empty())?;
        Some((url.origin().ascii_serialization(), tenant.to_owned()))
    });
    parts.ok_or_else(|| {
        sql_error!(InvalidParameterValue, "\"{text}\" is not a token endpoint")
            .hint("Write https://login.microsoftonline.com/<tenant>/oauth2/v2.0/token.")
    })
}

fn retries() -> RetryConfig {
    RetryConfig { max_retries: RETRIES_MAX, retry_timeout: RETRY_TIME_MAX, ..Default::default() }
}

/// Every address comes from the operator, who may choose plain HTTP.
fn client_options() -> ClientOptions {
    ClientOptions::new().with_timeout(REQUEST_TIME_MAX).with_allow_http(true)
}

pub(super) fn unlisted(what: &str, setting: &str) -> SqlError {
    sql_error!(InsufficientPrivilege, "permission denied for {what}")
        .hint(format!("The operator can allow it with the setting {setting}."))
}

/// The library's own text would quote the secret.
fn malformed(_: object_store::Error) -> SqlError {
    sql_error!(InvalidParameterValue, "the credential's SECRET is not of the form for its IDENTITY")
}

pub(super) fn s3(
    bucket: &str,
    credential: Option<&Credential>,
    allowed: &External,
) -> Result<AmazonS3> {
    let listed = allowed.s3.iter().find(|it| it.bucket == bucket);
    let listed = listed.ok_or_else(|| unlisted(&format!("bucket \"{bucket}\""), "external.s3"))?;
    let mut builder = match credential {
        None => AmazonS3Builder::new().with_skip_signature(true),
        Some(Credential::AccessKey { id, secret }) => {
            AmazonS3Builder::new().with_access_key_id(id).with_secret_access_key(secret)
        }
        Some(Credential::ServerIdentity) => AmazonS3Builder::from_env(),
        Some(_) => bail!(InvalidParameterValue, "s3:// needs IDENTITY = 'S3 Access Key'"),
    };
    if let Some(endpoint) = &listed.endpoint {
        builder = builder.with_endpoint(endpoint.trim_end_matches('/'));
    }
    let builder = builder.with_bucket_name(bucket).with_region(&listed.region);
    builder.with_client_options(client_options()).with_retry(retries()).build().map_err(malformed)
}

pub(super) fn azure(
    account: &str,
    container: &str,
    credential: Option<&Credential>,
    allowed: &External,
) -> Result<MicrosoftAzure> {
    let listed = allowed.azure.iter().find(|it| it.account == account);
    let listed =
        listed.ok_or_else(|| unlisted(&format!("account \"{account}\""), "external.azure"))?;
    let builder = MicrosoftAzureBuilder::new();
    let mut builder = match credential {
        None => builder.with_skip_signature(true),
        Some(Credential::Signature(token)) => builder.with_config(AzureConfigKey::SasKey, token),
        Some(Credential::AccountKey(key)) => builder.with_access_key(key),
        Some(Credential::ServicePrincipal { client, authority, tenant, secret }) => {
            if !allowed.token_hosts.iter().any(|it| it.trim_end_matches('/') == authority) {
                return Err(unlisted(&format!("tokens from {authority}"), "external.token_hosts"));
            }
            let builder = builder.with_client_secret_authorization(client, secret, tenant);
            builder.with_authority_host(authority)
        }
        Some(Credential::ServerIdentity) => MicrosoftAzureBuilder::from_env(),
        Some(Credential::AccessKey { .. }) => {
            bail!(InvalidParameterValue, "an S3 key does not open an Azure account")
        }
    };
    if let Some(endpoint) = &listed.endpoint {
        builder = builder.with_endpoint(endpoint.trim_end_matches('/').to_owned());
    }
    let builder = builder.with_account(account).with_container_name(container);
    builder.with_client_options(client_options()).with_retry(retries()).build().map_err(malformed)
}
