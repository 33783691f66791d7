/// An attestation report, read in place. The `sev` crate parses and re-encodes one before it checks
/// the signature, which would let changes to reserved bytes pass.
pub(crate) struct Report<'a>(&'a [u8; 1184]);

const SIGNED_BYTES: usize = 0x2a0;
const SCALAR_FIELD_BYTES: usize = 72;

impl<'a> Report<'a> {
    /// `None` if it has another size, or a version before 2. Later versions only add fields.
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        Some(Self(bytes.try_into().ok()?)).filter(|report| report.number(0) >= 2)
    }

    pub fn security_version(&self) -> u32 {
        self.number(0x4)
    }

    /// A migration agent can take the guest's memory just as a debugger can.
    pub fn is_exposed(&self) -> bool {
        self.number(0x8) >> 18 & 0b11 != 0
    }

    pub fn family(&self) -> [u8; 16] {
        self.field(0x10)
    }

    pub fn privilege_level(&self) -> u32 {
        self.number(0x30)
    }

    pub fn is_signed_by_the_chip_with_p384(&self) -> bool {
        self.number(0x34) == 1 && self.number(0x48) >> 2 & 0b111 == 0
    }

    pub fn user_data(&self) -> [u8; 64] {
        self.field(0x50)
    }

    pub fn measurement(&self) -> [u8; 48] {
        self.field(0x90)
    }

    pub fn id_key_digest(&self) -> [u8; 48] {
        self.field(0xe0)
    }

    /// The one that the signing key was derived for.
    pub fn reported_tcb(&self) -> [u8; 8] {
        self.field(0x180)
    }

    /// All zero if the host has masked it.
    pub fn chip_id(&self) -> [u8; 64] {
        self.field(0x1a0)
    }

    /// The newest that the firmware derives keys for: within the committed one and that of the launch.
    pub fn sealing_tcb(&self) -> [u8; 8] {
        let [committed, launch] = [0x1e0, 0x1f0].map(|offset| self.field::<8>(offset));
        std::array::from_fn(|index| committed[index].min(launch[index]))
    }

    pub fn signed_bytes(&self) -> &[u8] {
        &self.0[..SIGNED_BYTES]
    }

    /// The scalars r and s, big-endian, or `None` if their padding is not zero.
    pub fn signature(&self) -> Option<Vec<u8>> {
        let (scalars, reserved) = self.0[SIGNED_BYTES..].split_at(2 * SCALAR_FIELD_BYTES);
        let fields = scalars.chunks(SCALAR_FIELD_BYTES).map(|field| field.split_at(48));
        let mut padding = fields.clone().flat_map(|(_, padding)| padding).chain(reserved);
        padding
            .all(|byte| *byte == 0)
            .then(|| fields.flat_map(|(scalar, _)| scalar.iter().rev()).copied().collect())
    }

    fn number(&self, offset: usize) -> u32 {
        u32::from_le_bytes(self.field(offset))
    }

    fn field<const N: usize>(&self, offset: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[offset + index])
    }
}
