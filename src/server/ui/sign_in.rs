//! Signing in. The token is kept by the browser, in a cookie that no script can read and that only the page's routes
//! look at. So every replica knows every visitor, and none stores a token.

use std::time::Duration;

use axum::{
    body::{Body, to_bytes},
    http::{
        HeaderMap, StatusCode, Uri,
        header::{COOKIE, ORIGIN, SET_COOKIE},
    },
    response::{IntoResponse, Redirect, Response},
};
use maud::html;
use tokio::time::timeout;

use super::{
    form::Form,
    is_page,
    page::{Page, Problem, Section},
};
use crate::server::{access::Token, reply::ApiError};

pub const PATH: &str = "/ui/sign-in";
const NAME: &str = "drover-token";
const ATTRIBUTES: &str = "Path=/ui/; HttpOnly; SameSite=Lax";
/// Browsers drop a cookie of over 4,096 bytes.
const LONGEST_TOKEN: usize = 4000;
const LARGEST_FORM: usize = 32 << 10;
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Wanted {
    KubernetesToken,
    ProxysToken,
}

pub fn token(headers: &HeaderMap) -> Option<Token> {
    let lines = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
    let mut cookies =
        lines.flat_map(|line| line.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
    cookies.find(|(name, value)| *name == NAME && !value.is_empty()).map(|(_, value)| Token::new(value))
}

/// It is shown in place of the view at `address`, and leads back there.
pub fn page(headers: &HeaderMap, address: &Uri, wanted: Wanted) -> Page {
    let body = html! {
        form.card.narrow method="post" action=(PATH) {
            h1 { "Sign in" }
            @if token(headers).is_some() {
                p.callout.bad role="alert" { "Your token was not accepted. It may have expired." }
            }
            @match wanted {
                Wanted::KubernetesToken => p {
                    "Give a Kubernetes token, such as one from " code { "kubectl create token NAME" }
                    ". You can then see and do here what it allows there."
                },
                Wanted::ProxysToken => p { "Give the token that " code { "drover proxy" } " printed when it started." },
            }
            input type="hidden" name="next" value=(address);
            label { "Token" input type="password" name="token" autocomplete="off" required autofocus; }
            div.buttons { button.primary { "Sign in" } }
        }
    };
    Page { status: StatusCode::UNAUTHORIZED, ..Page::new(Section::None, "Sign in", body) }
}

/// The token is judged with the request that follows, as it is with every other.
pub async fn begin(headers: HeaderMap, body: Body) -> Result<Response, Problem> {
    let refuse = || {
        ApiError::BadRequest(format!(
            "a token has up to {LONGEST_TOKEN} characters, with no spaces or semicolons"
        ))
    };
    let bytes =
        timeout(PATIENCE, to_bytes(body, LARGEST_FORM)).await.ok().and_then(Result::ok).ok_or_else(refuse)?;
    let form = Form::parse(&bytes)?;
    let token = form.get("token").trim();
    if token.len() > LONGEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic() && byte != b';') {
        return Err(refuse().into());
    }
    let is_secure = headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let cookie = format!("{NAME}={token}; {ATTRIBUTES}{}", if is_secure { "; Secure" } else { "" });
    let next =
        form.given("next").filter(|next| is_page(next) && next.is_ascii() && next.parse::<Uri>().is_ok());
    Ok(([(SET_COOKIE, cookie)], Redirect::to(next.unwrap_or("/ui/"))).into_response())
}

pub async fn end() -> Response {
    ([(SET_COOKIE, format!("{NAME}=; {ATTRIBUTES}; Max-Age=0"))], Redirect::to("/ui/")).into_response()
}
