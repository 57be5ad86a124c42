//! Certificates, and the ways to start TLS.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use threescore_tests::{ADMIN_PASSWORD, Client, RawClient, Server, binary};
use tokio_postgres::config::ChannelBinding;

#[tokio::test]
async fn channel_binding_can_be_required_or_left_out() {
    let server = Server::start();
    for binding in [ChannelBinding::Require, ChannelBinding::Disable] {
        let client = server.try_connect(server.login().channel_binding(binding)).await.unwrap();
        assert_eq!(client.value("SELECT 1").await, "1");
    }
}

#[tokio::test]
async fn direct_tls_needs_the_protocol_name() {
    let server = Server::start();
    let mut tls = server.tls_config();
    let mut unnamed = RawClient::handshake(server.socket().await, tls.clone()).await;
    assert_eq!(unnamed.answers().await, [""; 0]);

    tls.alpn_protocols = vec![b"postgresql".to_vec()];
    let mut client = RawClient::handshake(server.socket().await, tls).await;
    client.log_in(ADMIN_PASSWORD).await;
    assert_eq!(client.query("SELECT 1").await, ["T", "D 1", "C SELECT 1", "Z I"]);
}

#[test]
fn exported_certificate_passes_full_verification() {
    let server = Server::start();
    let mut export = Command::new(binary());
    let pem =
        export.args(["certificate", "--data-dir"]).arg(server.data_dir()).output().unwrap().stdout;
    assert!(!String::from_utf8_lossy(&pem).contains("KEY"));
    let trusted = tempfile::NamedTempFile::new().unwrap();
    fs::write(&trusted, pem).unwrap();
    for version in ["TLSv1.2", "TLSv1.3"] {
        let target = format!(
            "host=localhost port={} user=admin dbname=warehouse sslmode=verify-full \
             ssl_min_protocol_version={version} ssl_max_protocol_version={version}",
            server.port()
        );
        let mut psql = Command::new("psql");
        psql.env("PGPASSWORD", ADMIN_PASSWORD).env("PGSSLROOTCERT", trusted.path());
        let output = psql.args([&target, "-XAtc", "SELECT 1"]).output().unwrap();
        assert_eq!(output.stdout, b"1\n", "{}", String::from_utf8_lossy(&output.stderr));
    }
}

fn install_certificate_of(issuer: &Server, directory: &Path) {
    for name in ["certificate.pem", "key.pem"] {
        fs::copy(issuer.data_dir().join("tls").join(name), directory.join(name)).unwrap();
    }
}

async fn reload(server: &Server, outcome: &str) {
    server.signal(Signal::HUP);
    let logged = async {
        while !server.log().contains(outcome) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), logged).await.expect(outcome);
}

#[tokio::test]
async fn operator_certificate_is_reloaded_on_sighup() {
    // Two other servers are the source of two certificates.
    let (old, new) = (Server::start(), Server::start());
    let directory = tempfile::tempdir().unwrap();
    let (certificate, key) =
        (directory.path().join("certificate.pem"), directory.path().join("key.pem"));
    install_certificate_of(&old, directory.path());
    let server =
        Server::with_config(&format!("[tls]\ncertificate = {certificate:?}\nkey = {key:?}"));
    let mut login = server.login();
    login.channel_binding(ChannelBinding::Require);
    let early = Client::connect(&login, old.tls()).await.unwrap();

    fs::write(&key, "damaged").unwrap();
    reload(&server, "kept the old certificate").await;
    Client::connect(&login, old.tls()).await.unwrap();

    install_certificate_of(&new, directory.path());
    reload(&server, "reloaded the certificate").await;
    Client::connect(&login, new.tls()).await.unwrap();
    assert!(Client::connect(&login, old.tls()).await.is_err());
    assert_eq!(early.value("SELECT 1").await, "1");
}
