//! The table `[tls]`. Its files are read with the config, so a reload takes new ones and refuses broken ones.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;

use super::ConfigError;
use super::programs::resolve;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tls {
    cert: PathBuf,
    pub(super) key: PathBuf,
}

impl Tls {
    pub(super) fn load(&self, base: &Path) -> Result<Arc<ServerConfig>, ConfigError> {
        let [cert, key] = [&self.cert, &self.key].map(|path| resolve(base, path));
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(super::text::read(&cert)?.as_bytes()).collect();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain
            .ok_or_else(|| ConfigError::whole(&cert, "tls.cert must hold certificates in PEM, the server's first"))?;
        let private = PrivateKeyDer::from_pem_slice(super::text::read(&key)?.as_bytes());
        let private = private
            .map_err(|_| ConfigError::whole(&key, "tls.key must hold a private key in PEM, with no passphrase"))?;
        let builder = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = builder
            .with_safe_default_protocol_versions()
            .and_then(|it| it.with_no_client_auth().with_single_cert(chain, private));
        let unfit =
            |error| ConfigError::whole(&key, format_args!("this key can't be used with {}: {error}", cert.display()));
        let mut config = config.map_err(unfit)?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Arc::new(config))
    }
}
