//! Tells which changed files may decide whether a check passes, so that a reviewer looks at those. It goes by names alone,
//! so a test within a source file, as Rust has them, is not seen.

const FOLDERS: [&str; 10] =
    ["test", "tests", "spec", "specs", "e2e", "testdata", "fixtures", "__tests__", "__snapshots__", "__mocks__"];

/// A file's name has one of these as a word, as in `test_sum.py`, `sum.spec.ts` and `jest.config.js`.
const WORDS: [&str; 9] = ["test", "tests", "spec", "conftest", "pytest", "jest", "vitest", "mocharc", "phpunit"];

/// `check` is the task's check, which may name a script.
pub(crate) fn is_test_file(path: &str, check: Option<&str>) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_in_test_folder = folders.split('/').any(|folder| FOLDERS.contains(&folder.to_lowercase().as_str()));
    let has_test_word = name.to_lowercase().split(['.', '_', '-']).any(|word| WORDS.contains(&word));
    let stem = name.split('.').next().unwrap_or_default();
    let is_test_class = stem.ends_with("Test") || stem.ends_with("Tests");
    is_in_test_folder || has_test_word || is_test_class || check.is_some_and(|check| decides(check, path))
}

/// Whether the command `check` names this file, or runs a program that finds its commands there.
fn decides(check: &str, path: &str) -> bool {
    let is_separator = |character: char| character.is_whitespace() || ";&|()<>\"'".contains(character);
    check.split(is_separator).any(|word| match word {
        "npm" | "pnpm" | "yarn" | "bun" => path == "package.json",
        "make" => path == "Makefile",
        "just" => path == "justfile",
        _ => word.strip_prefix("./").unwrap_or(word) == path,
    })
}

#[cfg(test)]
mod tests {
    use super::is_test_file;

    #[test]
    fn a_test_is_known_by_its_folder_by_its_name_or_from_the_check() {
        let check = Some("npm test && sh './ci/verify.sh'");
        let tests = "tests/a.rs src/__tests__/a.js test_sum.py a/sum_test.go sum.spec.ts SumTest.java conftest.py \
                     jest.config.js ci/verify.sh package.json";
        for path in tests.split_whitespace() {
            assert!(is_test_file(path, check), "{path}");
        }
        for path in ["src/latest.rs", "contest/a.py", "Attest.java", "ci/deploy.sh", "web/package.json", "Makefile"] {
            assert!(!is_test_file(path, check), "{path}");
        }
    }
}
