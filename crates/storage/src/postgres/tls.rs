//! libpq's `ssl*` parameters.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use sqlx_postgres::{PgConnectOptions, PgSslMode};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{
    TlsConnector,
    rustls::{
        self, CertificateError, ClientConfig, RootCertStore,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, ServerName, pem::PemObject},
    },
};

use super::url::Parameters;

/// The protocol's `SSLRequest`: its length, and the code 1234 5679.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

pub(super) struct Tls {
    mode: PgSslMode,
    /// The only authorities that may vouch for the server. Without it, the system's do.
    roots: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl Tls {
    pub(super) fn take(parameters: &mut Parameters) -> Result<Self, String> {
        let mode = parameters.remove("sslmode");
        let mut file =
            |key, default| parameters.remove(key).map(PathBuf::from).or_else(|| in_home(default));
        let (certificate, key) =
            (file("sslcert", "postgresql.crt"), file("sslkey", "postgresql.key"));
        let roots = file("sslrootcert", "root.crt");
        let is_system = roots.as_deref() == Some(Path::new("system"));
        let (mode, roots) = match mode.as_deref() {
            None | Some("verify-full") if is_system => (PgSslMode::VerifyFull, None),
            _ if is_system => return Err("`sslrootcert=system` needs `sslmode=verify-full`".into()),
            Some("disable") => (PgSslMode::Disable, None),
            None | Some("allow" | "prefer") => (PgSslMode::Prefer, None),
            Some("require") if roots.is_none() => (PgSslMode::Require, None),
            Some("verify-ca") if roots.is_none() => {
                return Err("`sslmode=verify-ca` needs `sslrootcert`".into());
            }
            Some("require" | "verify-ca") => (PgSslMode::VerifyCa, roots),
            Some("verify-full") => (PgSslMode::VerifyFull, roots),
            Some(_) => {
                return Err(
                    "`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full"
                        .into(),
                );
            }
        };
        if roots.is_some() && in_home("root.crl").is_some() {
            return Err("the revocation list `~/.postgresql/root.crl` is not supported".into());
        }
        Ok(Self { mode, roots, certificate, key })
    }

    /// Gives `options` these settings.
    pub(super) async fn apply(
        &self,
        mut options: PgConnectOptions,
        address: &str,
    ) -> sqlx::Result<PgConnectOptions> {
        match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) => {
                options = options.ssl_client_cert(certificate).ssl_client_key(key);
            }
            (Some(_), None) => return Err(sqlx::Error::Tls("`sslcert` needs `sslkey`".into())),
            (None, _) => {}
        }
        match &self.roots {
            Some(roots) => self.pin(options, address, roots).await,
            // The empty list replaces sqlx's own reading of `PGSSLROOTCERT`.
            None => Ok(options.ssl_mode(self.mode).ssl_root_cert_from_pem(Vec::new())),
        }
    }

    /// libpq trusts only the file of roots, but sqlx also trusts the system's. So the server's
    /// certificate is first checked against the file, on a connection of our own.
    ///
    /// sqlx must then always check the host name, or it would accept the certificate of any web
    /// site. In a mode that allows any name, it is given one from the certificate seen here.
    async fn pin(
        &self,
        mut options: PgConnectOptions,
        address: &str,
        path: &Path,
    ) -> sqlx::Result<PgConnectOptions> {
        let refuse = |cause: &dyn std::fmt::Display| {
            sqlx::Error::Tls(format!("`sslrootcert` {}: {cause}", path.display()).into())
        };
        let roots = tokio::fs::read(path).await.map_err(|cause| refuse(&cause))?;
        let connector = connector(&roots).map_err(|cause| refuse(&cause))?;
        let socket = TcpStream::connect((address, options.get_port())).await?;
        options = options.hostaddr(socket.peer_addr()?.ip());
        match handshake(&connector, socket, options.get_host()).await {
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                let name =
                    certified_name(&cause).filter(|_| matches!(self.mode, PgSslMode::VerifyCa));
                options = options.host(&name.ok_or_else(|| refuse(&cause))?);
            }
            outcome => outcome?,
        }
        Ok(options.ssl_mode(PgSslMode::VerifyFull).ssl_root_cert_from_pem(roots))
    }
}

/// One of libpq's default files, if it is there.
fn in_home(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".postgresql").join(name)).filter(|path| path.exists())
}

fn connector(pem: &[u8]) -> Result<TlsConnector, mcp_extend::BoxError> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem) {
        roots.add(certificate?)?;
    }
    if roots.is_empty() {
        return Err("it holds no PEM certificate".into());
    }
    let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    Ok(Arc::new(config.with_no_client_auth()).into())
}

async fn handshake(connector: &TlsConnector, mut socket: TcpStream, host: &str) -> io::Result<()> {
    let invalid = |cause| io::Error::new(io::ErrorKind::InvalidData, cause);
    let name = ServerName::try_from(host.to_owned());
    let name = name.map_err(|_| invalid("the host is neither a name nor an address"))?;
    socket.write_all(&SSL_REQUEST).await?;
    if socket.read_u8().await? != b'S' {
        return Err(invalid("the server does not offer TLS"));
    }
    // The certificate has been checked, so a failure to close properly does not matter.
    let _ = connector.connect(name, socket).await?.shutdown().await;
    Ok(())
}

/// A name that the certificate is good for, if its only fault was that it lacks the host's. rustls
/// checks the name after the chain.
fn certified_name(error: &io::Error) -> Option<String> {
    let rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext {
        presented,
        ..
    }) = error.get_ref()?.downcast_ref()?
    else {
        return None;
    };
    presented.iter().find_map(|name| {
        let name = name.strip_prefix("DnsName(").or_else(|| name.strip_prefix("IpAddress("))?;
        Some(name.trim_matches(['"', ')']).replace('*', "any"))
    })
}
