//! Mutual TLS under an authority of the cluster's own.
//!
//! A certificate proves a role, not a host: nodes are interchangeable, and come and go. The
//! authority's key is forgotten once it has signed, so nothing on disk can issue more.

use std::fmt;
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use threescore_types::{Result, SqlError, bail, sql_error};
use tokio_rustls::{TlsAcceptor, TlsConnector};

const AUTHORITY_FILE: &str = "authority.pem";
/// Nodes of different releases would plan differently, so they do not even connect.
const PROTOCOL: &str = concat!("threescore/", env!("CARGO_PKG_VERSION"));

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Control,
    Compute,
}

impl Role {
    /// Holds the certificate and its key.
    fn file(self) -> &'static str {
        match self {
            Self::Control => "control.pem",
            Self::Compute => "compute.pem",
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Control => "control.threescore.invalid",
            Self::Compute => "compute.threescore.invalid",
        }
    }

    pub(crate) fn server_name(self) -> ServerName<'static> {
        ServerName::try_from(self.name()).expect("it is a valid host name")
    }

    /// Of a certificate that the authority is known to have signed.
    pub(crate) fn is_proven_by(self, certificate: &CertificateDer) -> bool {
        ParsedCertificate::try_from(certificate)
            .and_then(|parsed| rustls::client::verify_server_name(&parsed, &self.server_name()))
            .is_ok()
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Control { "control node" } else { "compute node" })
    }
}

/// Writes a new authority's certificate, and one for each role. It replaces no file.
pub fn issue_certificates(folder: &Path) -> Result<()> {
    let files = generate().map_err(SqlError::internal)?;
    if let Some((name, _)) = files.iter().find(|(name, _)| folder.join(name).exists()) {
        return Err(sql_error!(DuplicateFile, "{} already exists", folder.join(name).display())
            .hint("Issue new certificates into an empty folder, then give them to every node."));
    }
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        for (name, text) in &files {
            let path = folder.join(name);
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
            file.write_all(text.as_bytes()).and_then(|()| file.sync_all())?;
        }
        File::open(folder)?.sync_all()
    };
    write().map_err(|error| sql_error!(IoError, "could not write to {}: {error}", folder.display()))
}

fn generate() -> Result<Vec<(&'static str, String)>, rcgen::Error> {
    let subject = |name: &str| {
        let mut subject = DistinguishedName::new();
        subject.push(DnType::CommonName, name);
        subject
    };
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name = subject("Threescore cluster");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let authority = CertifiedIssuer::self_signed(parameters, KeyPair::generate()?)?;
    let mut files = vec![(AUTHORITY_FILE, authority.pem())];
    for role in [Role::Control, Role::Compute] {
        let mut parameters = CertificateParams::new([role.name().to_owned()])?;
        parameters.distinguished_name = subject(role.name());
        parameters.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let key = KeyPair::generate()?;
        let certificate = parameters.signed_by(&key, &authority)?;
        files.push((role.file(), certificate.pem() + &key.serialize_pem()));
    }
    Ok(files)
}

/// Who this process is, and whom it trusts.
pub struct Credentials {
    pub(crate) acceptor: TlsAcceptor,
    pub(crate) connector: TlsConnector,
}

impl Credentials {
    pub fn load(folder: &Path, role: Role) -> Result<Self> {
        let (authority, own) = (folder.join(AUTHORITY_FILE), folder.join(role.file()));
        let (authority, certificate) = (read_pem(&authority)?, read_pem(&own)?);
        if !role.is_proven_by(&certificate) {
            bail!(ConfigFileError, "{} is not the certificate of a {role}", own.display());
        }
        Self::new(authority, certificate, read_pem(&own)?).map_err(|error| {
            sql_error!(ConfigFileError, "{} cannot be used: {error}", own.display())
        })
    }

    fn new(
        authority: CertificateDer<'static>,
        certificate: CertificateDer<'static>,
        key: PrivateKeyDer<'static>,
    ) -> Result<Self, Box<dyn std::error::Error>> {
        let mut roots = RootCertStore::empty();
        roots.add(authority)?;
        let roots = Arc::new(roots);
        #[expect(deprecated, reason = "ring is the provider that the whole server uses")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(verifier.build()?)
            .with_single_cert(vec![certificate.clone()], key.clone_key())?;
        server.alpn_protocols = vec![PROTOCOL.into()];
        server.send_tls13_tickets = 0;
        let mut client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_root_certificates(roots)
            .with_client_auth_cert(vec![certificate], key)?;
        client.alpn_protocols = vec![PROTOCOL.into()];
        Ok(Self { acceptor: Arc::new(server).into(), connector: Arc::new(client).into() })
    }
}

fn read_pem<T: PemObject>(path: &Path) -> Result<T> {
    let hint =
        "\"threescore cluster-certificates FOLDER\" issues the files for cluster.certificates.";
    let bytes = fs::read(path).map_err(|error| {
        sql_error!(ConfigFileError, "could not read {}: {error}", path.display()).hint(hint)
    })?;
    // The parser's error can quote a line of the key.
    T::from_pem_slice(&bytes).map_err(|_| {
        sql_error!(ConfigFileError, "{} is not whole, or not in PEM form", path.display())
            .hint(hint)
    })
}
