//! Ids. They are random, so nodes can make them without asking each other.
//!
//! A value of one of these types is always a whole id. What a person types may be only the start of one, and stays a `&str`
//! until it has been looked up.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Returns bytes from the system's secure generator.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a random number generator");
    bytes
}

/// Makes sixteen characters (80 bits) that are easy to type. They are random from the first, so a short prefix is unique.
pub fn new_id() -> String {
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    random_bytes::<16>().into_iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect()
}

macro_rules! id_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn random() -> Self {
                Self(new_id().into())
            }

            /// Wraps text that is known to be a whole id of this kind, such as a column of the database.
            pub fn new(text: impl Into<Arc<str>>) -> Self {
                Self(text.into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self::new(text)
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

id_type!(ApprovalId);
id_type!(
    /// Names a key, or the subject of a JWT. It outlives any one token, and is never given to another caller.
    CallerId
);
id_type!(GrantId);
id_type!(MessageId);
id_type!(NodeId);
id_type!(NotificationId);
id_type!(RunId);
id_type!(TaskId);
