//! The table `[tls]`. Its files are read with the config, so a reload takes new ones and refuses broken ones.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;

use crate::programs::resolve;
use crate::{ConfigError, text};

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Tls {
    /// The PEM file with the chain of certificates, the server's own first.
    #[cfg_attr(test, schemars(title = "path"))]
    cert: PathBuf,
    /// The PEM file with the private key, which has no passphrase.
    #[cfg_attr(test, schemars(title = "path"))]
    pub(crate) key: PathBuf,
}

impl Tls {
    pub(crate) fn load(&self, base: &Path) -> Result<Arc<ServerConfig>, ConfigError> {
        let cert_path = resolve(base, &self.cert);
        let key_path = resolve(base, &self.key);
        let chain = read_chain(&cert_path)?;
        let key = read_key(&key_path)?;
        let config = server_config(chain, key).map_err(|error| {
            ConfigError::whole(&key_path, format!("this key can't be used with {}: {error}", cert_path.display()))
        })?;
        Ok(Arc::new(config))
    }
}

fn read_chain(path: &Path) -> Result<Vec<CertificateDer<'static>>, ConfigError> {
    let pem = text::read(path)?;
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    match chain {
        Ok(chain) if !chain.is_empty() => Ok(chain),
        _ => Err(ConfigError::whole(path, "tls.cert must hold certificates in PEM, the server's first")),
    }
}

fn read_key(path: &Path) -> Result<PrivateKeyDer<'static>, ConfigError> {
    let pem = text::read(path)?;
    PrivateKeyDer::from_pem_slice(pem.as_bytes())
        .map_err(|_| ConfigError::whole(path, "tls.key must hold a private key in PEM, with no passphrase"))
}

fn server_config(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> Result<ServerConfig, rustls::Error> {
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(config)
}
