//! Reads a script's optional first line, `#!lua flags=…`.

/// These concern states that Sealstone is never in.
const IGNORED_FLAGS: [&str; 4] =
    ["allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"];

pub struct Source<'a> {
    /// The code. It keeps the shebang's line break, so that lines keep their numbers.
    pub code: &'a [u8],
    pub is_read_only: bool,
}

/// Fails with the text of an error reply.
pub fn parse(script: &[u8]) -> Result<Source<'_>, String> {
    if !script.starts_with(b"#!") {
        return Ok(Source { code: script, is_read_only: false });
    }
    let end = memchr::memchr(b'\n', script).ok_or("ERR Invalid script shebang")?;
    let line = String::from_utf8_lossy(&script[..end]);
    let mut words = line.split_ascii_whitespace();
    let engine = words.next().unwrap_or_default();
    if engine != "#!lua" {
        return Err(format!("ERR Unexpected engine in script shebang: {engine}"));
    }
    let mut is_read_only = false;
    for option in words {
        let flags = option
            .strip_prefix("flags=")
            .ok_or_else(|| format!("ERR Unknown lua shebang option: {option}"))?;
        if flags.is_empty() {
            continue;
        }
        for flag in flags.split(',') {
            if flag == "no-writes" {
                is_read_only = true;
            } else if !IGNORED_FLAGS.contains(&flag) {
                return Err(format!("ERR Unexpected flag in script shebang: {flag}"));
            }
        }
    }
    Ok(Source { code: &script[end..], is_read_only })
}
