use std::time::SystemTime;

use p384::ecdsa::signature::Verifier as _;
use p384::ecdsa::{Signature, VerifyingKey};
use sealstone_platform::{Claims, Error, Evidence, Result, Verifier};
use sev::certs::snp::builtin::{genoa, milan, turin};
use sev::certs::snp::{Chain, Verifiable, ca};
use x509_cert::Certificate;
use x509_cert::der::{Decode, DecodePem};

use crate::report::Report;

const AMD: &str = "1.3.6.1.4.1.3704.1";

/// The last part of each TCB extension's name, and where a report's TCB has that level.
type TcbLayout = &'static [(u8, usize)];
const BEFORE_TURIN: TcbLayout = &[(1, 0), (2, 1), (3, 6), (8, 7)];
const TURIN: TcbLayout = &[(1, 1), (2, 2), (3, 3), (8, 7), (9, 0)];

/// Checks SEV-SNP reports against AMD's roots for Milan, Genoa and Turin.
///
/// [`Claims::tcb`] is boot loader, TEE, SNP and microcode, and on Turin also FMC. AMD publishes no
/// status for those, so give the policy a minimum. Revocation lists are not consulted, and reports that
/// a cloud's own key (VLEK) signed are refused. A guest that allows a migration agent counts as being in
/// debug mode.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SevVerifier {
    certificate: Option<Vec<u8>>,
    is_certificate_trusted: bool,
    vmpl: u32,
    time: Option<SystemTime>,
}

impl SevVerifier {
    /// Takes the chip's certificate from the evidence, and expects privilege level 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses this certificate of the chip (VCEK), in DER or PEM, for hosts that supply none.
    pub fn certificate(self, certificate: impl Into<Vec<u8>>) -> Self {
        Self { certificate: Some(certificate.into()), is_certificate_trusted: false, ..self }
    }

    /// Trusts this certificate without AMD's word. The claims then say that it is not hardware.
    pub fn test_root(self, certificate: impl Into<Vec<u8>>) -> Self {
        Self { is_certificate_trusted: true, ..self.certificate(certificate) }
    }

    /// Expects a guest that runs under a paravisor, at `vmpl`.
    pub fn privilege_level(self, vmpl: u32) -> Self {
        Self { vmpl, ..self }
    }

    /// Checks the certificates' dates as of `time`, instead of now.
    pub fn at(self, time: SystemTime) -> Self {
        Self { time: Some(time), ..self }
    }

    fn check_chain(&self, chip: &Certificate) -> Result<()> {
        let mut chain = vec![chip.clone()];
        if !self.is_certificate_trusted {
            let roots =
                [(milan::ARK, milan::ASK), (genoa::ARK, genoa::ASK), (turin::ARK, turin::ASK)];
            let issuers =
                roots.into_iter().filter_map(|(ark, ask)| ca::Chain::from_pem(ark, ask).ok());
            let mut chains = issuers.map(|ca| Chain { ca, vek: chip.clone().into() });
            let Chain { ca, .. } = chains
                .find(|chain| chain.verify().is_ok())
                // The outer copy of the algorithm's name is not signed.
                .filter(|_| chip.signature_algorithm == chip.tbs_certificate.signature)
                .ok_or_else(|| Error::untrusted("AMD did not issue the chip's certificate"))?;
            chain.extend([ca.ask.into(), ca.ark.into()]);
        }
        let now = self.time.unwrap_or_else(SystemTime::now);
        let is_valid = |certificate: &Certificate| {
            let validity = certificate.tbs_certificate.validity;
            (validity.not_before.to_system_time()..=validity.not_after.to_system_time())
                .contains(&now)
        };
        match chain.iter().all(is_valid) {
            true => Ok(()),
            false => Err(Error::untrusted("a certificate has expired, or is not valid yet")),
        }
    }
}

impl Verifier for SevVerifier {
    fn claims(&self, evidence: &Evidence) -> Result<Claims> {
        evidence.check_format(crate::FORMAT)?;
        let report =
            Report::new(&evidence.report).ok_or_else(|| Error::untrusted("it is not a report"))?;
        let chip = self.certificate.as_ref().unwrap_or(&evidence.endorsement);
        let chip = Certificate::from_der(chip).ok().or_else(|| {
            Some(chip.trim_ascii())
                .filter(|pem| !pem.is_empty())
                .and_then(|pem| Certificate::from_pem(pem).ok())
        });
        let chip = chip.ok_or_else(|| {
            Error::untrusted("the chip's certificate (VCEK) is missing or damaged")
        })?;
        self.check_chain(&chip)?;
        if !report.is_signed_by_the_chip_with_p384() || !is_signed_by(&report, &chip) {
            return Err(Error::untrusted("the chip did not sign it"));
        }
        // The host can ask for reports too. They have a level that no guest has.
        if report.privilege_level() != self.vmpl {
            return Err(Error::untrusted(format_args!(
                "it is from privilege level {}",
                report.privilege_level()
            )));
        }
        let mut claims = Claims::new(&report.measurement(), report.user_data());
        claims.tcb = certified_tcb(&report, &chip)
            .ok_or_else(|| Error::untrusted("the certificate is for another chip or TCB"))?;
        (claims.signer, claims.product) = (report.id_key_digest().into(), report.family().into());
        claims.security_version = report.security_version();
        (claims.is_debug, claims.is_hardware) = (report.is_exposed(), !self.is_certificate_trusted);
        Ok(claims)
    }
}

fn is_signed_by(report: &Report, chip: &Certificate) -> bool {
    let key = VerifyingKey::from_sec1_bytes(
        chip.tbs_certificate.subject_public_key_info.subject_public_key.raw_bytes(),
    );
    let signature = report.signature().and_then(|scalars| Signature::from_slice(&scalars).ok());
    key.ok()
        .zip(signature)
        .is_some_and(|(key, signature)| key.verify(report.signed_bytes(), &signature).is_ok())
}

/// The report's patch levels, if they are the certificate's. Otherwise the key of an old and broken
/// firmware could claim to be a new one's.
fn certified_tcb(report: &Report, chip: &Certificate) -> Option<Vec<u8>> {
    let extension = |suffix: &str| {
        let mut all = chip.tbs_certificate.extensions.iter().flatten();
        Some(
            all.find(|found| found.extn_id.to_string() == format!("{AMD}.{suffix}"))?
                .extn_value
                .as_bytes(),
        )
    };
    let chip_id = report.chip_id();
    extension("4").filter(|certified| chip_id.starts_with(certified) || chip_id == [0; 64])?;
    let layout = if extension("3.9").is_some() { TURIN } else { BEFORE_TURIN };
    let level = |(name, index): &(u8, usize)| {
        let certified = u8::from_der(extension(&format!("3.{name}"))?).ok()?;
        (certified == report.reported_tcb()[*index]).then_some(certified)
    };
    layout.iter().map(level).collect()
}
