//! Redis's patterns, over bytes: `*`, `?`, `[a-z]`, `[^a]` and backslash escapes.

/// What every match begins with.
pub(super) fn literal_prefix(pattern: &[u8]) -> &[u8] {
    pattern.split(|byte| b"*?[\\".contains(byte)).next().unwrap_or_default()
}

/// It goes back only to the last star, so it takes at most the product of the two lengths.
pub(super) fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    let mut last_star = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            (pattern, last_star) = (rest, Some((rest, text)));
            continue;
        }
        let [byte, rest @ ..] = text else { return pattern.is_empty() };
        (pattern, text) = match (step(pattern, *byte), last_star) {
            (Some(pattern), _) => (pattern, rest),
            (None, Some((pattern, [_, text @ ..]))) => *last_star.insert((pattern, text)),
            (None, _) => return false,
        };
    }
}

/// The rest of the pattern, if its first item matches `byte`.
fn step(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    match pattern {
        [b'?', rest @ ..] => Some(rest),
        [b'[', b'^', class @ ..] => {
            Some(in_class(class, byte)).filter(|(is_in, _)| !is_in).map(|(_, rest)| rest)
        }
        [b'[', class @ ..] => {
            Some(in_class(class, byte)).filter(|(is_in, _)| *is_in).map(|(_, rest)| rest)
        }
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte).then_some(rest),
        [] => None,
    }
}

fn in_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut is_in = false;
    loop {
        let (low, high, rest) = match class {
            [] => return (is_in, class),
            [b']', rest @ ..] => return (is_in, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        (is_in, class) = (is_in || (low..=high).contains(&&byte), rest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_redis() {
        for (pattern, yes, no) in [
            ("h?llo", "hallo", "hllo"),
            ("h*llo", "hllollo", "hllol"),
            ("h[ae]llo", "hello", "hillo"),
            ("h[^e]llo", "hallo", "hello"),
            ("[c-a\\]]", "]", "d"),
            ("a\\*", "a*", "ab"),
            ("*a*b**", "xaxb", "xbxa"),
            ("", "", "a"),
        ] {
            let [pattern, yes, no] = [pattern, yes, no].map(str::as_bytes);
            assert!(
                matches(pattern, yes)
                    && !matches(pattern, no)
                    && yes.starts_with(literal_prefix(pattern))
            );
        }
        assert!(!matches(&[b"a*".repeat(100), b"b".into()].concat(), &[b'a'; 1000]));
    }
}
