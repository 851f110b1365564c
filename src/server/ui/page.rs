//! What a view returns, and the frame around all views.

use axum::{
    Extension,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use super::parts::sentence;
use crate::server::reply::ApiError;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Section {
    Overview,
    Jobs,
    Allocations,
    Nodes,
    Failovers,
    Services,
    Variables,
    None,
}

const SECTIONS: [(Section, &str, &str); 7] = [
    (Section::Overview, "/ui/", "Overview"),
    (Section::Jobs, "/ui/jobs", "Jobs"),
    (Section::Allocations, "/ui/allocations", "Allocations"),
    (Section::Nodes, "/ui/clients", "Nodes"),
    (Section::Failovers, "/ui/failovers", "Failovers"),
    (Section::Services, "/ui/services", "Services"),
    (Section::Variables, "/ui/variables", "Variables"),
];

#[derive(Clone, Debug)]
pub struct Page {
    pub section: Section,
    pub title: String,
    pub body: Markup,
    pub status: StatusCode,
    /// It follows the cluster. One that holds a person's work does not.
    pub is_live: bool,
}

impl Page {
    pub fn new(section: Section, title: impl Into<String>, body: Markup) -> Self {
        Self { section, title: title.into(), body, status: StatusCode::OK, is_live: true }
    }

    /// The answer to a form is not followed, since its address would give another page.
    pub fn document(self, was_read: bool, is_signed_in: bool) -> (StatusCode, String) {
        let is_inside = self.status != StatusCode::UNAUTHORIZED;
        let is_live = self.is_live && was_read && is_inside;
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Drover" }
                    link rel="icon" href="/ui/assets/icon.svg";
                    link rel="stylesheet" href="/ui/assets/page.css";
                    script type="module" src="/ui/assets/page.js" {}
                }
                body {
                    a.skip href="#view" { "Skip to the content" }
                    header.top {
                        a.brand href="/ui/" { img src="/ui/assets/icon.svg" alt="" width="24" height="24"; "Drover" }
                        @if is_inside {
                            nav aria-label="Sections" {
                                @for (section, address, name) in SECTIONS {
                                    a href=(address) aria-current=[(section == self.section).then_some("page")] { (name) }
                                }
                            }
                        }
                        @if is_live { span #pulse.pulse { "Connecting" } }
                        @if is_signed_in && is_inside {
                            form method="post" action="/ui/sign-out" { button.quiet { "Sign out" } }
                        }
                    }
                    p #stale.stale role="alert" hidden {}
                    main #view tabindex="-1" data-live[is_live] { (self.body) }
                }
            }
        };
        (self.status, document.into_string())
    }
}

/// It travels beside an empty response, to the layer that frames or streams it.
impl IntoResponse for Page {
    fn into_response(self) -> Response {
        (self.status, Extension(self)).into_response()
    }
}

/// Why a view cannot be shown, or an action was not carried out.
#[derive(Debug)]
pub struct Problem(pub ApiError);

impl<E: Into<ApiError>> From<E> for Problem {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl Problem {
    pub fn reason(&self) -> String {
        sentence(&match &self.0 {
            ApiError::Forbidden(why) => why.clone(),
            other => other.to_string(),
        })
    }

    pub fn status(&self) -> StatusCode {
        self.0.clone().into_response().status()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = self.status();
        let (title, advice) = match status {
            StatusCode::NOT_FOUND => {
                ("Not found", "Check the address, or look for it under the sections above.")
            }
            StatusCode::FORBIDDEN => {
                ("Not allowed", "This page has your own rights in Kubernetes, and no others.")
            }
            StatusCode::SERVICE_UNAVAILABLE => ("The cluster does not answer", "This page will keep trying."),
            _ => ("That did not work", "Go back, and check what you entered."),
        };
        let body = html! { section.empty { h1 { (title) } p { (self.reason()) } p.muted { (advice) } } };
        (Extension(Reason(self.reason())), Page { status, ..Page::new(Section::None, title, body) })
            .into_response()
    }
}

/// A [`Problem`] in words, for a page that keeps showing what it had.
#[derive(Clone)]
pub struct Reason(pub String);
