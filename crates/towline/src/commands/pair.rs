//! `towline pair`.

use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};
use reqwest::Method;
use towline_app::{OwnKey, Pairing, PairingRequest};
use towline_identity::Role;

use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A name for the browser's key [default: the name of its system, such as iphone]
    name: Option<String>,
    /// What the browser may do: viewer, approver, operator or admin [default: operator]
    #[arg(long)]
    role: Option<Role>,
}

pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let body = PairingRequest { name: args.name, role: args.role };
    let pairing = client.fetch(client.api(Method::POST, &["pairings"])?.json(&body)).await?;
    if client.prints_json() {
        return Ok(());
    }
    show(&pairing)
}

pub(super) fn show(pairing: &Pairing) -> anyhow::Result<()> {
    let role = output::name(pairing.role);
    output::note(format_args!("This link signs one browser in to the console as {role}, within ten minutes:\n"));
    output::line(&pairing.url)?;
    let Some(local_url) = &pairing.local_url else {
        output::note(
            "\nA phone needs an address that it can reach. Put an HTTPS tunnel in front, as \"tailscale serve\" does, and \
             set public_url in the config; docs/guides/console.md shows how.\n",
        );
        return Ok(());
    };
    print_qr_code(&pairing.url)?;
    output::note(format_args!("\nOn this machine, the same link is {local_url}\n"));
    Ok(())
}

/// Blocks stand for the code's light parts, as a dark terminal shows them. Colours make that so in a light one too.
fn print_qr_code(url: &str) -> anyhow::Result<()> {
    const WHITE_ON_BLACK: &str = "\u{1b}[97;40m";
    const RESET: &str = "\u{1b}[0m";

    let code = QrCode::with_error_correction_level(url, EcLevel::L)?;
    let picture = code.render().dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build();
    let in_colour = output::in_colour();
    let mut text = String::from("\n");
    for line in picture.lines() {
        if in_colour {
            text += &format!("{WHITE_ON_BLACK}{line}{RESET}\n");
        } else {
            text += &format!("{line}\n");
        }
    }
    output::write(text.as_bytes())
}
