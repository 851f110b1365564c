//! The web page, in Chromium.

mod access;
mod acting;
mod watching;

use anyhow::{Result, ensure};
use drover_lab::Browser;

/// What every view must live up to, whatever it shows.
async fn is_sound(browser: &Browser<'_>) -> Result<()> {
    let address = browser.evaluate("location.href").await?;
    browser.resize(360, 740).await?;
    let width = browser.evaluate("document.documentElement.scrollWidth").await?;
    ensure!(width.as_u64() <= Some(360), "{address} is {width} pixels wide on a phone");
    browser.resize(1280, 800).await?;
    let nameless = "[...document.querySelectorAll('a, button, select, textarea, input:not([type=hidden])')]
        .filter(own => !own.textContent.trim() && !own.ariaLabel && !own.labels?.length).map(own => own.outerHTML).join()";
    let nameless = browser.evaluate(nameless).await?;
    ensure!(nameless == "", "{address} has controls with no name: {nameless}");
    ensure!(
        browser.evaluate("document.querySelector('main marquee')").await?.is_null(),
        "{address} has a user's markup"
    );
    let errors = browser.errors().await?;
    ensure!(errors.is_empty(), "{address}: {errors:?}");
    Ok(())
}
