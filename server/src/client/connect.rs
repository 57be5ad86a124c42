//! The client's connection, as PostgreSQL's environment variables describe it.

use std::error::Error;
use std::sync::Arc;

use futures::{StreamExt, stream};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use threescore_types::{Result, SqlError, bail, sql_error};
use tokio_postgres::config::SslMode;
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

pub(super) struct Connection {
    pub client: Client,
    tls: MakeRustlsConnect,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The driver's own text leaves out the cause.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    error.source().map_or_else(|| error.to_string(), ToString::to_string)
}

impl Connection {
    pub async fn open(application: &str) -> Result<Self> {
        let or = |name, default: &str| variable(name).unwrap_or_else(|| default.to_owned());
        let (host, port) = (or("PGHOST", "localhost"), or("PGPORT", "5460"));
        let Ok(port) = port.parse() else {
            bail!(InvalidParameterValue, "PGPORT is not a port number: {port}");
        };
        let Some(password) = variable("PGPASSWORD") else {
            bail!(InvalidPassword, "set PGPASSWORD to the login's password");
        };
        let mut config = Config::new();
        config.host(&host).port(port).ssl_mode(SslMode::Require).password(password);
        config.user(or("PGUSER", "admin")).dbname(or("PGDATABASE", "warehouse"));
        config.application_name(or("PGAPPNAME", application));
        if let Some(options) = variable("PGOPTIONS") {
            config.options(options);
        }
        let tls = MakeRustlsConnect::new(tls_config()?);
        let (client, mut connection) = config.connect(tls.clone()).await.map_err(|error| {
            sql_error!(ConnectionFailure, "cannot connect to {host}:{port}: {}", describe(&error))
        })?;
        tokio::spawn(async move {
            let mut messages = stream::poll_fn(move |task| connection.poll_message(task));
            while let Some(Ok(message)) = messages.next().await {
                match message {
                    AsyncMessage::Notice(notice) if notice.severity() == "NOTICE" => {
                        eprintln!("{}", notice.message());
                    }
                    AsyncMessage::Notice(notice) => eprintln!("{notice}"),
                    _ => {}
                }
            }
        });
        Ok(Self { client, tls })
    }

    /// Asks the server to stop the running statement, and gives the error to end with.
    pub async fn cancel(&self) -> SqlError {
        match self.client.cancel_token().cancel_query(self.tls.clone()).await {
            Ok(()) => sql_error!(QueryCanceled, "cancelled"),
            Err(error) => sql_error!(ConnectionFailure, "cannot cancel: {}", describe(&error)),
        }
    }
}

/// As in libpq, the certificate is checked once there is one to trust.
fn tls_config() -> Result<ClientConfig> {
    #[expect(deprecated, reason = "ring is the provider that the server is built with")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(SqlError::internal)?;
    let builder = match (variable("PGSSLMODE").as_deref(), variable("PGSSLROOTCERT")) {
        (None | Some("allow" | "prefer" | "require"), None) => builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyCertificate(algorithms))),
        (None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full"), Some(path)) => {
            builder.with_root_certificates(trusted(&path)?)
        }
        (Some(mode @ ("verify-ca" | "verify-full")), None) => {
            return Err(sql_error!(ConfigFileError, "PGSSLMODE={mode} needs PGSSLROOTCERT")
                .hint("`threescore certificate` prints the server's certificate."));
        }
        (Some(mode), _) => {
            bail!(ConfigFileError, "PGSSLMODE={mode} cannot work: the server needs TLS")
        }
    };
    Ok(builder.with_no_client_auth())
}

fn trusted(path: &str) -> Result<RootCertStore> {
    let unreadable = |error: &dyn Error| sql_error!(ConfigFileError, "cannot read {path}: {error}");
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(path).map_err(|error| unreadable(&error))? {
        let certificate = certificate.map_err(|error| unreadable(&error))?;
        roots.add(certificate).map_err(|error| unreadable(&error))?;
    }
    Ok(roots)
}

/// Encrypts without knowing who answers. Logging in with channel binding then shows that the holder
/// of this certificate knows the login.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
