//! Names as a case-insensitive JSON decoder, such as Go's, compares them.

/// The characters of `name` without their case. `ſ` and the Kelvin sign become `s` and `k`.
pub(crate) fn fold(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

pub(crate) fn same_name(left: &str, right: &str) -> bool {
    if left.is_ascii() && right.is_ascii() {
        left.eq_ignore_ascii_case(right)
    } else {
        fold(left).eq(fold(right))
    }
}
