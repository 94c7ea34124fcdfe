//! Adds a key to the requests for one upstream, so that the program never holds it.

use http::header::HOST;
use http::{HeaderName, HeaderValue, Method, StatusCode};
use tokio::sync::OnceCell;
use tokio_util::task::TaskTracker;
use url::Url;

use crate::dial::{CONNECT_TIMEOUT, Dialer};
use crate::relay::{Failure, Request, Response, WayBack};
use crate::{Credential, Destination};

/// A program sends its stand-in for the key in one of these. With a key of its own there, it could use another account.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];

/// The client of one credential's upstream, which is made for its first request.
#[derive(Default)]
pub(crate) struct Upstream(OnceCell<reqwest::Client>);

impl Upstream {
    pub(crate) async fn pass(
        &self,
        dialer: &Dialer,
        credential: &Credential,
        mut request: Request,
        tasks: &TaskTracker,
    ) -> Result<Response, Failure> {
        let name = format!("the upstream of the credential \"{}\"", credential.name);
        let base = Url::parse(&credential.url).map_err(|error| Failure::unreachable(&name, error))?;
        let destination = Destination::of_url(&base).ok_or_else(|| Failure::unreachable(&name, "it has no host"))?;
        // The answer to TRACE repeats the request, with the key.
        if [Method::TRACE, Method::CONNECT].contains(request.method()) {
            return Err(Failure::new(
                StatusCode::FORBIDDEN,
                format!("Towline sends no {} to {name}", request.method()),
            ));
        }
        let Some(url) = url_beneath(&base, request.uri()) else {
            return Err(Failure::new(StatusCode::FORBIDDEN, format!("This path leads out of {name}")));
        };
        dialer.permissions.require(&destination, true).await.map_err(|why| Failure::refused(&destination, &why))?;
        let client = self.0.get_or_try_init(|| new_client(dialer, &base, &destination)).await;
        let client = client.map_err(|error| Failure::unreachable(&name, error))?;

        let way_back = WayBack::of(&mut request, tasks);
        let (parts, body) = request.into_parts();
        let mut headers = parts.headers;
        headers.remove(HOST);
        for header in KEY_HEADERS {
            headers.remove(header);
        }
        for (header, value) in &credential.headers {
            let (Ok(header), Ok(value)) = (HeaderName::try_from(header), HeaderValue::try_from(value)) else {
                return Err(Failure::unreachable(&name, format_args!("its header {header} can't be sent")));
            };
            headers.insert(header, value);
        }
        let sending = client.request(parts.method, url).headers(headers).body(reqwest::Body::wrap(body)).send();
        let response = sending.await.map_err(|error| Failure::unreachable(&name, towline_base::http::cause(error)))?;
        Ok(way_back.pass(http::Response::from(response)))
    }
}

/// The client follows no redirect, so the key goes nowhere else.
async fn new_client(dialer: &Dialer, base: &Url, destination: &Destination) -> Result<reqwest::Client, String> {
    let mut builder = towline_base::http::builder(base.as_str()).no_proxy().connect_timeout(CONNECT_TIMEOUT);
    if let Some(outer) = dialer.outer_proxy(base.scheme(), destination) {
        let mut proxy = reqwest::Proxy::all(outer.uri().to_string()).map_err(towline_base::http::cause)?;
        if let Some(password) = outer.basic_auth() {
            proxy = proxy.custom_http_auth(password.clone());
        }
        builder = builder.proxy(proxy);
    }
    towline_base::http::build(builder).await
}

/// Puts a request's path and query after `base`. Returns `None` if some server could take that for a path outside it.
fn url_beneath(base: &Url, request: &http::Uri) -> Option<Url> {
    let decoded = percent_encoding::percent_decode_str(request.path()).decode_utf8_lossy();
    if !decoded.starts_with('/') || decoded.split(['/', '\\', ';']).any(|step| step == "..") {
        return None;
    }
    let mut url = base.clone();
    if request.path() != "/" {
        url.set_path(&format!("{}{}", base.path().trim_end_matches('/'), request.path()));
    }
    url.set_query(request.query());
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_stays_beneath_its_credential_s_url() {
        let base = Url::parse("https://api.example/v1/").unwrap();
        let target = |text: &str| url_beneath(&base, &text.parse().unwrap()).map(String::from);
        assert_eq!(target("/a/b%2Fc?d=..").unwrap(), "https://api.example/v1/a/b%2Fc?d=..");
        assert_eq!(target("http://other.example/a").unwrap(), "https://api.example/v1/a");
        assert_eq!(target("//other.example/a").unwrap(), "https://api.example/v1//other.example/a");
        assert_eq!(target("/").unwrap(), "https://api.example/v1/");
        for path in ["/../admin", "/a/%2e%2E/../b", "/..%2Fadmin", "/..%5Cadmin", "/..;/admin", "*"] {
            assert_eq!(target(path), None, "{path}");
        }
    }
}
