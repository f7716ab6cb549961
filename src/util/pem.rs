//! Certificates and keys in PEM. No error quotes the text, as the parser's own do: it may hold a private key.

use std::path::Path;

use anyhow::{Context, Result};
use tokio_rustls::rustls::pki_types::{
    CertificateDer, PrivateKeyDer,
    pem::{self, PemObject},
};

use super::input;

const MAX_FILE_BYTES: usize = 1 << 20;
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it holds no {0} in PEM")]
    Missing(&'static str),
    #[error("its PEM is cut off or damaged, or has lost its line breaks")]
    Damaged,
    #[error("its first certificate must start with a line that is only {BEGIN}")]
    UnreadableFirst,
}

pub fn read<T>(file: &Path, parse: fn(&str) -> Result<T, Error>) -> Result<T> {
    let parsed = || anyhow::Ok(parse(&input::text(&std::fs::read(file)?, MAX_FILE_BYTES)?)?);
    parsed().with_context(|| format!("reading {}", file.display()))
}

/// There may be none.
pub fn certificates(text: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    sections(text)
}

/// The parser passes over a block that it does not know, and would put the issuer in the first one's place.
pub fn first_certificate(text: &str) -> Result<CertificateDer<'static>, Error> {
    let first = certificates(text)?.into_iter().next();
    match lines(text).find(|line| line.contains("CERTIFICATE-----")) {
        None | Some(BEGIN) => first.ok_or(Error::Missing("certificate")),
        Some(_) => Err(Error::UnreadableFirst),
    }
}

pub fn private_key(text: &str) -> Result<PrivateKeyDer<'static>, Error> {
    sections(text)?.into_iter().next().ok_or(Error::Missing("private key"))
}

fn sections<T: PemObject>(text: &str) -> Result<Vec<T>, Error> {
    let unindented = Vec::from_iter(lines(text)).join("\n");
    let all = T::pem_slice_iter(unindented.as_bytes()).collect::<Result<_, pem::Error>>();
    all.map_err(|_| Error::Damaged)
}

/// A block that was copied from YAML is indented.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\r', '\n']).map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn issue() -> rcgen::CertifiedKey<rcgen::KeyPair> {
        rcgen::generate_simple_self_signed(["breakfix".to_owned()]).unwrap()
    }

    #[test]
    fn the_first_certificate_is_found_however_it_was_saved_and_never_passed_over() {
        let (first, issuer) = (issue(), issue().cert.pem());
        let (pem, key) = (first.cert.pem(), first.signing_key.serialize_pem());
        for saved in [
            pem.replace('\n', "\r\n"),
            pem.replace('\n', "\r"),
            format!("tls.crt: |\n  {}", pem.replace('\n', "\n  ")),
            format!("{key}{pem}"),
        ] {
            let found = first_certificate(&format!("{saved}{issuer}"));
            assert_eq!(found.as_ref(), Ok(first.cert.der()), "{saved}");
        }
        for saved in [
            pem.replace("CERTIFICATE", "TRUSTED CERTIFICATE"),
            format!("tls.crt: {pem}"),
        ] {
            let found = first_certificate(&format!("{saved}{issuer}"));
            assert_eq!(found, Err(Error::UnreadableFirst), "{saved}");
        }
        assert_eq!(first_certificate(&key), Err(Error::Missing("certificate")));
    }

    #[test]
    fn a_key_without_its_line_breaks_is_refused_and_not_quoted() {
        let (key, file) = (issue().signing_key, tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&file, format!("\u{feff}{}", key.serialize_pem())).unwrap();
        assert_eq!(
            read(file.path(), private_key).unwrap().secret_der(),
            key.serialize_der()
        );

        std::fs::write(&file, key.serialize_pem().replace('\n', " ")).unwrap();
        assert_eq!(
            format!("{:#}", read(file.path(), private_key).unwrap_err()),
            format!("reading {}: {}", file.path().display(), Error::Damaged)
        );
    }
}
