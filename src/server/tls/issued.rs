//! The certificates that the server makes for itself, and when one takes over from another.
//!
//! Each has a CA of its own, whose key is thrown away, so a caller that trusts the CA trusts nothing else by it.

use std::time::Duration;

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::util::{clock::Time, pem};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const LIFETIME: Duration = DAY.saturating_mul(3650);
/// This long before a certificate expires, the next is made and its CA is published.
const RENEW_BEFORE: Duration = DAY.saturating_mul(365);
/// This long before, the next is served. Callers have the time between to read the new CA.
const RETIRE_BEFORE: Duration = DAY.saturating_mul(30);

/// The oldest comes first.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Issued(Vec<Generation>);

/// The texts are PEM.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Generation {
    authority: String,
    certificate: String,
    key: String,
    expires: Time,
}

impl Issued {
    /// Without those that have expired, and with a new one if it is due.
    pub fn renewed(&self, namespace: &str, now: Time) -> Result<Self> {
        let mut kept: Vec<Generation> = self.0.iter().filter(|made| made.expires > now).cloned().collect();
        if kept.iter().all(|made| made.expires.since(now) < RENEW_BEFORE) {
            kept.push(Generation::make(namespace, now).context("making a certificate")?);
        }
        Ok(Self(kept))
    }

    /// What a caller must trust, as PEM.
    pub fn authorities(&self) -> String {
        self.0.iter().map(|made| made.authority.as_str()).collect()
    }

    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        self.0
            .iter()
            .map(|made| Ok(pem::first_certificate(&made.certificate)?))
            .collect()
    }

    pub fn to_serve(&self, now: Time) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let current = self.current(now).context("the server has no certificate yet")?;
        let certificate = pem::first_certificate(&current.certificate)?;
        Ok((vec![certificate], pem::private_key(&current.key)?))
    }

    fn current(&self, now: Time) -> Option<&Generation> {
        self.0
            .iter()
            .find(|made| made.expires.since(now) > RETIRE_BEFORE)
            .or(self.0.last())
    }
}

impl Generation {
    fn make(namespace: &str, now: Time) -> Result<Self> {
        let made_at = rcgen::date_time_ymd(1970, 1, 1) + now.since(Time::default());
        // A caller's clock may be behind.
        let validity = (made_at - DAY, made_at + LIFETIME);

        let mut authority = CertificateParams::default();
        (authority.not_before, authority.not_after) = validity;
        authority
            .distinguished_name
            .push(DnType::CommonName, format!("breakfix CA of {now}"));
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let short = format!("breakfix.{namespace}");
        let names = [
            format!("{short}.svc"),
            format!("{short}.svc.cluster.local"),
            short,
            "breakfix".to_owned(),
        ];
        let mut server = CertificateParams::new(names)?;
        (server.not_before, server.not_after) = validity;
        server.distinguished_name.push(DnType::CommonName, "breakfix");
        server.is_ca = IsCa::ExplicitNoCa;
        server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        server.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: server.signed_by(&key, &authority)?.pem(),
            authority: authority.pem(),
            key: key.serialize_pem(),
            expires: now + LIFETIME,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_valid(certificate: &CertificateDer<'_>, now: Time) -> bool {
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate).unwrap();
        parsed
            .validity()
            .is_valid_at(x509_parser::time::ASN1Time::from_timestamp(now.millis() / 1000).unwrap())
    }

    #[test]
    fn over_thirty_years_what_is_served_is_valid_and_its_ca_was_published_most_of_a_year_before() {
        let start = Time::from_millis(1_800_000_000_000);
        let mut issued = Issued::default().renewed("home", start).unwrap();
        let mut published = vec![issued.authorities()];
        for week in 1..30 * 52 {
            let now = start + DAY * 7 * week;
            issued = issued.renewed("home", now).unwrap();
            published.push(issued.authorities());
            let read_long_ago = &published[week.saturating_sub(45) as usize];
            assert!(
                read_long_ago.contains(&issued.current(now).unwrap().authority),
                "week {week}"
            );
            assert!(
                is_valid(&issued.to_serve(now).unwrap().0[0], now) && issued.0.len() <= 2,
                "week {week}"
            );
        }
        published.dedup();
        assert_eq!(
            published.len(),
            7,
            "three renewals, each of which adds a CA and later drops one"
        );
    }

    #[test]
    fn a_server_that_was_away_past_the_expiry_serves_a_new_certificate_at_once() {
        let start = Time::from_millis(1_800_000_000_000);
        let later = start + LIFETIME * 2;
        let issued = Issued::default()
            .renewed("home", start)
            .unwrap()
            .renewed("home", later)
            .unwrap();
        assert!(is_valid(&issued.to_serve(later).unwrap().0[0], later));
    }
}
