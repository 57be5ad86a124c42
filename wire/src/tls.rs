//! The server's certificate: making one, and preparing one for TLS and for channel binding.

use std::sync::Arc;

use pgwire::api::auth::sasl::scram::ScramServerAuth;
use rcgen::{CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use threescore_types::{Result, SqlError, bail, sql_error};
use tokio_rustls::TlsAcceptor;

/// The protocol's name in TLS negotiation.
pub(crate) const ALPN: &[u8] = b"postgresql";

/// A certificate chain with its key.
pub struct Identity {
    pub(crate) acceptor: TlsAcceptor,
    /// Knows the certificate's hash, which channel binding proves that the client saw.
    pub(crate) scram: ScramServerAuth,
}

impl Identity {
    pub fn from_pem(certificates: &[u8], key: &[u8]) -> Result<Self> {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(certificates)
            .collect::<Result<_, _>>()
            .map_err(|error| sql_error!(ConfigFileError, "invalid certificate file: {error}"))?;
        if chain.is_empty() {
            bail!(ConfigFileError, "the certificate file holds no certificate in PEM form");
        }
        // The parser's error can quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| {
            sql_error!(ConfigFileError, "the key file holds no unencrypted private key in PEM form")
        })?;
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but SCRAM already uses it"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| {
                sql_error!(ConfigFileError, "the certificate cannot be used with this key: {error}")
            })?;
        config.alpn_protocols = vec![ALPN.to_vec()];
        // As in PostgreSQL, sessions are not resumed.
        config.send_tls13_tickets = 0;
        config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});

        let mut scram = ScramServerAuth::new();
        scram
            .configure_certificate(certificates)
            .map_err(|error| sql_error!(ConfigFileError, "invalid certificate: {error}"))?;
        Ok(Self { acceptor: Arc::new(config).into(), scram })
    }
}

/// A new certificate and key, in PEM form.
pub struct SelfSigned {
    pub certificate: String,
    pub key: String,
}

impl SelfSigned {
    /// Makes a certificate for these host names and addresses.
    pub fn generate(names: Vec<String>) -> Result<Self> {
        let mut subject = DistinguishedName::new();
        subject.push(DnType::OrganizationName, "Threescore");
        if let Some(name) = names.first() {
            subject.push(DnType::CommonName, name);
        }
        let mut parameters = CertificateParams::new(names).map_err(SqlError::internal)?;
        parameters.distinguished_name = subject;
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate().map_err(SqlError::internal)?;
        let certificate = parameters.self_signed(&key).map_err(SqlError::internal)?;
        Ok(Self { certificate: certificate.pem(), key: key.serialize_pem() })
    }
}
