//! Redis's patterns, over bytes: `*`, `?`, `[a-z]`, `[^a]` and backslash escapes.

/// The bytes that every match begins with.
pub(crate) fn literal_prefix(pattern: &[u8]) -> &[u8] {
    pattern.split(|byte| b"*?[\\".contains(byte)).next().unwrap_or_default()
}

/// Where matching goes on after a mismatch.
struct LastStar<'a> {
    pattern_after: &'a [u8],
    /// The text that the star has not consumed.
    text_after: &'a [u8],
}

/// It backtracks only to the last star, so its time is at most the product of the two lengths.
pub(crate) fn matches<'a>(mut pattern: &'a [u8], mut text: &'a [u8]) -> bool {
    let mut last_star = None;
    loop {
        if let [b'*', pattern_after @ ..] = pattern {
            last_star = Some(LastStar { pattern_after, text_after: text });
            pattern = pattern_after;
            continue;
        }

        let [byte, text_after @ ..] = text else { return pattern.is_empty() };
        if let Some(pattern_after) = match_one(pattern, *byte) {
            pattern = pattern_after;
            text = text_after;
            continue;
        }

        // The last star consumes one more byte. It has one left, since `text` is not empty.
        let Some(star) = &mut last_star else { return false };
        star.text_after = &star.text_after[1..];
        pattern = star.pattern_after;
        text = star.text_after;
    }
}

/// The rest of the pattern, if its first item matches `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    match pattern {
        [b'?', rest @ ..] => Some(rest),
        [b'[', b'^', class @ ..] => {
            let (is_member, rest) = match_class(class, byte);
            (!is_member).then_some(rest)
        }
        [b'[', class @ ..] => {
            let (is_member, rest) = match_class(class, byte);
            is_member.then_some(rest)
        }
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte).then_some(rest),
        [] => None,
    }
}

/// Returns whether `byte` is in the class, and the pattern after the closing bracket.
fn match_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut is_member = false;
    loop {
        match class {
            [] => return (is_member, class),
            [b']', rest @ ..] => return (is_member, rest),
            [b'\\', literal, rest @ ..] => {
                is_member |= *literal == byte;
                class = rest;
            }
            [from, b'-', to, rest @ ..] => {
                is_member |= (*from.min(to)..=*from.max(to)).contains(&byte);
                class = rest;
            }
            [literal, rest @ ..] => {
                is_member |= *literal == byte;
                class = rest;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_redis() {
        for (pattern, matching, other) in [
            ("h?llo", "hallo", "hllo"),
            ("h*llo", "hllollo", "hllol"),
            ("h[ae]llo", "hello", "hillo"),
            ("h[^e]llo", "hallo", "hello"),
            ("[c-a\\]]", "]", "d"),
            ("a\\*", "a*", "ab"),
            ("*a*b**", "xaxb", "xbxa"),
            ("", "", "a"),
        ] {
            assert!(matches(pattern.as_bytes(), matching.as_bytes()), "{pattern}");
            assert!(!matches(pattern.as_bytes(), other.as_bytes()), "{pattern}");
            assert!(
                matching.as_bytes().starts_with(literal_prefix(pattern.as_bytes())),
                "{pattern}"
            );
        }
    }

    #[test]
    fn a_pattern_with_many_stars_is_refused_without_exponential_backtracking() {
        let pattern = "a*".repeat(100) + "b";
        assert!(!matches(pattern.as_bytes(), &[b'a'; 1000]));
    }
}
