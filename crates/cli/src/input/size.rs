//! Parses the sizes in arguments, such as 64MiB.

pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    parse_size::parse_size(text)
        .map_err(|_| "write a number of bytes, or one such as 64KiB or 10GB")
}

/// Reads a bare K, M, G, T or P as a power of two, as disk tools do.
pub fn parse_disk_size(text: &str) -> Result<u64, &'static str> {
    let text = text.trim();
    if text.ends_with(|last: char| "kmgtp".contains(last.to_ascii_lowercase())) {
        return parse_size(&format!("{text}iB"));
    }
    parse_size(text)
}

/// How much the change feed retains. The store takes 0 for off.
pub fn parse_retention(text: &str) -> Result<u64, &'static str> {
    if text.trim().eq_ignore_ascii_case("off") {
        return Ok(0);
    }
    parse_size(text).map_err(|_| "write a size such as 256MiB, or off")
}
