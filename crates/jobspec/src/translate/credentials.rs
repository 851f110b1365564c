//! Moves the credentials of a task's artifacts to a Secret, since whoever may view a pod can read its command.

use drover_api::{Credential, build};

use super::{
    names,
    reader::Spanned,
    scope::{Piece, Scope},
};

/// Starts the name of each variable that holds a credential.
pub const PREFIX: &str = "DROVER_CREDENTIAL_";

/// The headers and query parameters that are known to carry no credential. Any other may.
const HARMLESS: &str = "accept accept-encoding accept-language cache-control content-type user-agent \
                        arch dl download format inline os platform raw ref_type v version";

pub struct Credentials<'a> {
    pub scope: &'a Scope<'a>,
    secret: String,
    items: Vec<Credential>,
}

impl<'a> Credentials<'a> {
    /// `job` is the job's ID in Nomad.
    pub fn new(scope: &'a Scope<'a>, job: &str) -> Self {
        Self { scope, secret: format!("{}-artifacts", names::exact(job)), items: Vec::new() }
    }

    /// Replaces the user and password of a URL with a reference. Returns the URL's host.
    pub fn hide_login(&mut self, url: &mut Spanned<String>) -> String {
        let Some((scheme, rest)) = url.split_once("://") else { return String::new() };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let Some((login, host)) = authority.rsplit_once('@') else { return authority.to_owned() };
        let (host, password) =
            (host.to_owned(), login.split_once(':').map_or(login, |(_, password)| password));
        if scheme != "ssh" && self.is_written_out(&Spanned::new(password.to_owned(), &url.span)) {
            let login = Spanned::new(login.to_owned(), &url.span);
            let reference = self.reference(&host, &login, "what the address has before its @");
            url.value = format!("{scheme}://{reference}@{host}{path}");
        }
        host
    }

    /// The value of a header or a query parameter, or a reference to it if it may be a credential.
    pub fn hide(&mut self, host: &str, name: &str, value: &Spanned<String>) -> String {
        let lower = name.to_lowercase();
        if !HARMLESS.split(' ').any(|harmless| harmless == lower) && self.is_written_out(value) {
            return self.reference(&format!("{host}_{name}"), value, &format!("the value of {name}"));
        }
        value.value.clone()
    }

    /// Those that a text names.
    pub fn named_in(&self, text: &str) -> Vec<Credential> {
        self.items.iter().filter(|item| text.contains(&format!("$({})", item.variable))).cloned().collect()
    }

    /// Otherwise it comes from a template or from the node.
    fn is_written_out(&self, value: &Spanned<String>) -> bool {
        let is_rendered =
            |piece: &Piece| matches!(piece, Piece::Own(_) | Piece::Attribute(_) | Piece::Provided(_));
        !value.is_empty() && !self.scope.pieces(value, true).iter().any(is_rendered)
    }

    /// An item is named for its host, so that no reordering of artifacts sends it to another.
    fn reference(&mut self, stem: &str, value: &Spanned<String>, what: &str) -> String {
        let report = self.scope.report;
        let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '.' | '-'), "_");
        let stem = names::shortened(&stem, names::DOMAIN - 8);
        let mut all = report.credentials.borrow_mut();
        let known = all.entry(stem.clone()).or_default();
        let position = known.iter().position(|other| *other == value.value).unwrap_or_else(|| {
            known.push(value.value.clone());
            known.len() - 1
        });
        let key = if position == 0 { stem } else { format!("{stem}_{}", position + 1) };
        let secret = &self.secret;
        report.warn(
            &value.span,
            format!("the credentials are left out, for the item {key} of the Secret {secret}, which the pods wait for"),
            format!("create it with {what}: kubectl create secret generic {secret} --from-literal={key}=..."),
        );
        let variable = format!("{PREFIX}{}", self.items.len() + 1);
        let reference = format!("${{{variable}}}");
        self.items.push(build!(Credential { variable, secret: secret.clone(), key }));
        reference
    }
}
