//! The names that tools, prompts and resources have among those of all servers.
//!
//! Models take only `[A-Za-z0-9_-]{1,64}` for a tool's name. A name that doesn't fit, or that is another server's, gets
//! a form that ends in a hash of its server and itself, and so is the same whatever else there is.

use sha2::{Digest, Sha256};

const MAX: usize = 64;
/// A hashed name ends in `_` and eight hex digits.
const SUFFIX: usize = 9;
/// How much of its prefix a hashed name keeps at least.
const STEM: usize = 24;
/// This starts the URI that names a resource together with its server.
const SCHEME: &str = "towline://";

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

fn cleaned(text: &str) -> String {
    text.chars().map(|character| if is_plain(character) { character } else { '_' }).collect()
}

/// Returns a configured prefix with its separator, unless it is empty or ends in one.
pub(super) fn prefix(configured: &str) -> String {
    let separator = if configured.is_empty() || configured.ends_with(['_', '-']) { "" } else { "__" };
    cleaned(configured) + separator
}

/// What every name under `prefix` starts with, hashed or not.
pub(super) fn stem(prefix: &str) -> &str {
    &prefix[..prefix.len().min(STEM)]
}

/// Joins a prefix and a name, if the result is one that models take.
pub(super) fn plain(prefix: &str, name: &str) -> Option<String> {
    let fits = !name.is_empty() && prefix.len() + name.len() <= MAX && name.chars().all(is_plain);
    if fits { Some([prefix, name].concat()) } else { None }
}

/// Makes a name that always fits. To make room, the prefix is cut down to its stem first, and then the name is cut.
pub(super) fn hashed(server: &str, prefix: &str, name: &str) -> String {
    const ROOM: usize = MAX - SUFFIX;
    let digest = Sha256::digest([server, "/", name].concat());
    let hash = hex::encode(&digest[..4]);
    let name = cleaned(name);
    let prefix_room = ROOM.saturating_sub(name.len()).max(STEM);
    let prefix = &prefix[..prefix.len().min(prefix_room)];
    let name_room = ROOM - prefix.len();
    format!("{prefix}{name:.name_room$}_{hash}")
}

pub(super) fn may_be_hashed(name: &str) -> bool {
    let Some((_, hash)) = name.rsplit_once('_') else { return false };
    hash.len() == SUFFIX - 1 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn qualified(server: &str, uri: &str) -> String {
    [SCHEME, server, "/", uri].concat()
}

/// Splits a qualified URI into its server and the server's own URI.
pub(super) fn unqualified(uri: &str) -> Option<(&str, &str)> {
    uri.strip_prefix(SCHEME)?.split_once('/')
}

/// How many characters of `uri` a URI template spells out, if it can stand for that URI.
pub(super) fn template_fit(template: &str, uri: &str) -> Option<usize> {
    let mut literals = template.split('{').map(|part| part.split_once('}').map_or(part, |(_, literal)| literal));
    let first = literals.next()?;
    let mut rest = uri.strip_prefix(first)?;
    let mut fit = first.len();
    for literal in literals {
        let (_, after) = rest.split_once(literal)?;
        rest = after;
        fit += literal.len();
    }
    Some(fit)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn names_are_the_same_in_every_release() {
        assert_eq!(plain(&prefix("git"), "git_log").unwrap(), "git__git_log");
        assert_eq!(plain(&prefix("gh_"), "issue").unwrap(), "gh_issue");
        assert_eq!(hashed("a.b", &prefix("a.b"), "c:d"), "a_b__c_d_03e7810b");
    }

    #[test]
    fn the_template_that_spells_out_most_fits_best() {
        let fit = |template| template_fit(template, "db://users/7/name");
        assert_eq!(
            [fit("db://{+path}"), fit("db://users/{id}/name"), fit("db://users/{id}/age")],
            [Some(5), Some(16), None]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn every_name_fits_and_leads_back(server in "[a-c._]{1,64}", a in "[ab:. é_]{0,80}", b in "[ab:. é_]{0,80}") {
            let prefix = prefix(&server);
            let name = |tool: &str| plain(&prefix, tool).unwrap_or_else(|| hashed(&server, &prefix, tool));
            prop_assert!((1..=MAX).contains(&name(&a).len()) && name(&a).chars().all(is_plain));
            prop_assert!(name(&a).starts_with(stem(&prefix)) && may_be_hashed(&hashed(&server, &prefix, &a)));
            prop_assert_eq!(name(&a) == name(&b), a == b);
        }
    }
}
