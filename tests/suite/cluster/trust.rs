//! Nodes speak only with those that have a certificate of their cluster.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use threescore_tests::{Cluster, binary, issue_certificates};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::{addresses, hosts_in_use, wait_until_up, with_sales};

/// Whether the first node answers the question of whether it is alive.
async fn answers(cluster: &Cluster, identity: Option<&str>) -> bool {
    let (folder, mut roots) = (cluster.server.folder(), RootCertStore::empty());
    let certificate = |file: &str| CertificateDer::from_pem_file(folder.join(file)).unwrap();
    roots.add(certificate("certificates/authority.pem")).unwrap();
    let provider = cluster.server.tls_config().crypto_provider().clone();
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.unwrap().with_root_certificates(roots);
    let config = match identity {
        Some(file) => {
            let key = PrivateKeyDer::from_pem_file(folder.join(file)).unwrap();
            builder.with_client_auth_cert(vec![certificate(file)], key).unwrap()
        }
        None => builder.with_no_client_auth(),
    };
    let ping = async {
        let socket = TcpStream::connect(cluster.nodes[0].address()).await?;
        let name = "compute.threescore.invalid".try_into().unwrap();
        let mut stream = TlsConnector::from(Arc::new(config)).connect(name, socket).await?;
        stream.write_all(b"d\0\0\0\x02\0\0").await?;
        stream.read_u8().await
    };
    ping.await.is_ok()
}

#[tokio::test]
async fn a_peer_without_a_certificate_of_the_cluster_is_refused() {
    let mut cluster = Cluster::start().await;
    let folder = cluster.server.folder().to_owned();
    issue_certificates(&folder.join("strangers"));
    assert!(answers(&cluster, Some("certificates/control.pem")).await);
    assert!(!answers(&cluster, None).await);
    assert!(!answers(&cluster, Some("strangers/control.pem")).await);

    // The control node in turn does not trust a node that has a stranger's.
    let client = with_sales(&cluster).await;
    fs::remove_dir_all(folder.join("certificates")).unwrap();
    fs::rename(folder.join("strangers"), folder.join("certificates")).unwrap();
    cluster.nodes[0].restart();
    wait_until_up(&client, 2).await;
    assert_eq!(hosts_in_use(&client).await, addresses(&cluster, &[1, 2]));
}

#[test]
fn mistakes_in_setting_up_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |arguments: &[&str]| {
        let output = Command::new(binary()).current_dir(&folder).args(arguments).output().unwrap();
        assert!(!output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };
    issue_certificates(&folder.path().join("keys"));
    assert!(refusal(&["cluster-certificates", "keys"]).contains("already exists"));
    let here = format!("[cluster]\nstorage = 'file://{}", folder.path().display());
    for (toml, cause) in [
        (String::new(), "needs the [cluster] settings"),
        (format!("{here}/unmounted'\ncertificates = 'keys'"), "cluster.storage"),
        (format!("{here}'\ncertificates = 'none'"), "cluster-certificates"),
        (format!("{here}'\ncertificates = 'keys'\nnodes = ['a:1', 'a:1']"), "twice"),
    ] {
        fs::write(folder.path().join("node.toml"), toml).unwrap();
        let message = refusal(&["compute", "--config=node.toml", "--listen=127.0.0.1:0"]);
        assert!(message.contains(cause), "{message}");
    }
}
