//! `towline login` and `towline logout`.

use std::time::Duration;

use anyhow::bail;
use reqwest::{Method, StatusCode};
use tokio::sync::mpsc;
use towline_app::OwnKey;
use towline_oauth::{Login, LoginState};

use crate::cli::Common;
use crate::client::{Client, checked, refusal_status};
use crate::output;

/// The pause between two looks at the login.
const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server's name in the config
    server: String,
    /// Only print the URL, and don't open it in a browser
    #[arg(long)]
    no_browser: bool,
}

#[derive(clap::Args)]
pub(crate) struct LogoutArgs {
    /// The server's name in the config
    server: String,
}

pub(super) async fn login(common: &Common, args: Args) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let mut login: Login = client.fetch(client.api(Method::POST, &["servers", &args.server, "login"])?).await?;
    if let Some(url) = &login.url {
        output::note(format_args!("To sign in to {}, open this in a browser on any machine:\n", login.server));
        client.say(url)?;
        output::note("\nIf you end on a page that can't be reached, paste its address here and press Enter.");
        if !args.no_browser
            && let Err(error) = open::that_detached(url)
        {
            output::warn(format_args!("no browser could be opened here ({error}), so open the URL yourself"));
        }
        login = wait(&client, &login.id).await?;
        if client.prints_json() {
            output::line(serde_json::to_string(&login)?)?;
        }
    }
    if let Some(error) = login.error {
        bail!(error);
    }
    if let Some(warning) = &login.warning {
        output::warn(warning);
    }
    client.say(format_args!("Signed in to {}.", login.server))
}

/// Waits until the browser has come back to the daemon, or the person has pasted where it ended.
async fn wait(client: &Client, id: &str) -> anyhow::Result<Login> {
    let mut pasted = read_lines();
    loop {
        let login: Login = client.persist(|| client.api(Method::GET, &["logins", id])).await?.json().await?;
        if login.state != LoginState::Pending {
            return Ok(login);
        }
        let address = tokio::select! {
            Some(line) = pasted.recv() => line,
            () = tokio::time::sleep(POLL) => continue,
        };
        let body = serde_json::json!({"url": address});
        match client.persist(|| Ok(client.api(Method::POST, &["logins", id, "finish"])?.json(&body))).await {
            Ok(_) => {}
            Err(error) if refusal_status(&error) == Some(StatusCode::BAD_REQUEST) => output::warn(error),
            Err(error) => return Err(error),
        }
    }
}

/// Reads standard input on a plain thread, which unlike one of tokio's does not keep the command from ending.
fn read_lines() -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        // Without input, the browser can still finish the login.
        for line in std::io::stdin().lines().map_while(Result::ok) {
            if !line.trim().is_empty() && sender.blocking_send(line).is_err() {
                return;
            }
        }
    });
    receiver
}

pub(super) async fn logout(common: &Common, args: LogoutArgs) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    checked(client.api(Method::DELETE, &["servers", &args.server, "login"])?).await?;
    client.say(format_args!("Signed out of {}.", args.server))
}
