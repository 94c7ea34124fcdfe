//! The folder in which an MCP client says that it works.

use std::path::PathBuf;
use std::sync::Arc;

use axum::http::{HeaderMap, HeaderName};
use towline_identity::{Access, Caller};
use towline_wire::headers;

use crate::Problem;

static WORKSPACE: HeaderName = HeaderName::from_static(headers::WORKSPACE);

/// The bytes of the longest path that a system takes.
const MAX_PATH: usize = 4096;

/// Returns the caller of a request, with the workspace that its headers name.
pub(super) fn caller(access: &Access, headers: &HeaderMap) -> Result<Arc<Caller>, Problem> {
    let Some(header) = headers.get(&WORKSPACE) else { return Ok(access.caller.clone()) };
    let folder = headers::decode(header.as_bytes()).unwrap_or_default();
    if !folder.starts_with('/') || folder.len() > MAX_PATH || folder.contains('\0') {
        return Err(Problem::bad_request(format!(
            "X-Towline-Workspace must be an absolute path of at most {MAX_PATH} bytes; write one that is not ASCII as \
             =?base64?BASE64?="
        )));
    }
    let mut caller = Caller::clone(&access.caller);
    caller.origin.workspace = Some(PathBuf::from(folder.into_owned()));
    Ok(Arc::new(caller))
}
