//! Verifies PostgreSQL's certificate: by the system's authorities, by those in `sslrootcert`, or as one that stands there itself.

use std::path::Path;
use std::sync::Arc;

use rustls_platform_verifier::Verifier;
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::{self, CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};
use x509_cert::der::Decode;

use crate::store::{Error, Result};

/// PostgreSQL's manual has a server sign its own certificate, in a way that marks it as an authority and gives it no
/// alternative name. libpq takes that, and the web's rules do not. The server must still prove that it has the key.
#[derive(Debug)]
struct OwnOrIssued {
    listed: Vec<CertificateDer<'static>>,
    issued: Verifier,
}

pub(super) fn connector(is_on: bool, authorities: Option<&Path>) -> Result<MakeRustlsConnect> {
    let mut listed = Vec::new();
    if let Some(path) = authorities {
        listed = CertificateDer::pem_file_iter(path).and_then(Iterator::collect).unwrap_or_default();
        if listed.is_empty() {
            let path = path.display();
            return Err(Error::Unusable(format!("{path} holds no certificate; `sslrootcert` must name a PEM file")));
        }
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let tls = builder.and_then(|builder| match is_on {
        false => Ok(builder.with_root_certificates(rustls::RootCertStore::empty())),
        true => Verifier::new_with_extra_roots(listed.clone(), provider).map(|issued| {
            builder.dangerous().with_custom_certificate_verifier(Arc::new(OwnOrIssued { listed, issued }))
        }),
    });
    let tls = tls.map_err(|error| Error::Unusable(format!("cannot set up TLS for PostgreSQL: {error}")))?;
    Ok(MakeRustlsConnect::new(tls.with_no_client_auth()))
}

impl ServerCertVerifier for OwnOrIssued {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> std::result::Result<ServerCertVerified, rustls::Error> {
        let issued = self.issued.verify_server_cert(own, intermediates, name, ocsp, now);
        if issued.is_ok() || !self.listed.iter().any(|listed| listed[..] == own[..]) {
            return issued;
        }
        let certificate = x509_cert::Certificate::from_der(own).map_err(|_| CertificateError::BadEncoding)?;
        let validity = certificate.tbs_certificate.validity;
        let [first, last] = [validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs());
        if (first..=last).contains(&now.as_secs()) {
            Ok(ServerCertVerified::assertion())
        } else {
            Err(CertificateError::Expired.into())
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        self.issued.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        self.issued.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.issued.supported_verify_schemes()
    }
}
