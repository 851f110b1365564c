//! Debian's Chromium on a lab's network, driven through WebDriver.

use std::{fs, net::SocketAddr, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{Lab, Process, eventually, secs, tools, wait::retry};

const PATIENCE: Duration = secs(60);
/// WebDriver's key for a reference to an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

/// It ends with its lab.
pub struct Browser<'a> {
    lab: &'a Lab,
    driver: SocketAddr,
    session: String,
    _process: Process,
}

impl Lab {
    /// Installs Chromium on first use. The lab must have a network of its own, since a browser calls home.
    pub async fn browser(&self) -> Result<Browser<'_>> {
        ensure!(self.site.network.is_isolated(), "a browser needs a real or an isolated lab");
        tokio::task::spawn_blocking(tools::install_browser).await??;
        let (mut command, driver) = (self.command("chromedriver"), self.free_address());
        command.arg(format!("--port={}", driver.port())).env("HOME", self.dir()).env("TMPDIR", self.dir());
        let process = self.spawn("chromedriver", command);
        retry("chromedriver listens", PATIENCE, async || self.get(driver, "/status").await).await?;
        let flags = [
            "--headless",
            "--hide-scrollbars",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
        ];
        let wanted = json!({
            "acceptInsecureCerts": true,
            "goog:chromeOptions": {"args": flags},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        });
        let mut browser = Browser { lab: self, driver, session: String::new(), _process: process };
        let opened = browser.send("", json!({"capabilities": {"alwaysMatch": wanted}})).await?;
        browser.session = format!("/{}", opened["sessionId"].as_str().context("no session")?);
        browser.resize(1280, 800).await?;
        Ok(browser)
    }
}

impl Browser<'_> {
    async fn send(&self, command: &str, body: Value) -> Result<Value> {
        let path = format!("/session{}{command}", self.session);
        let page = self.lab.site.network.post(self.driver, &path, &body).await?;
        let value = serde_json::from_str::<Value>(&page.body)?["value"].take();
        ensure!(page.status == 200, "{command} {body}: {}", value["message"]);
        Ok(value)
    }

    /// A command of Chromium's DevTools protocol.
    pub async fn devtools(&self, command: &str, params: Value) -> Result<Value> {
        self.send("/goog/cdp/execute", json!({"cmd": command, "params": params})).await
    }

    pub async fn resize(&self, width: u32, height: u32) -> Result<()> {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen).await.map(drop)
    }

    /// Returns once the page has loaded.
    pub async fn open(&self, url: &str) -> Result<()> {
        self.send("/url", json!({"url": url})).await.map(drop)
    }

    pub async fn back(&self) -> Result<()> {
        self.send("/back", json!({})).await.map(drop)
    }

    /// The value of a JavaScript expression, or of the promise that it is.
    pub async fn evaluate(&self, expression: &str) -> Result<Value> {
        self.send("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    /// What the first element that a CSS selector finds shows, with its white space collapsed.
    pub async fn text(&self, selector: &str) -> Result<String> {
        let text = self.evaluate(&format!("document.querySelector({})?.innerText", json!(selector))).await?;
        let text = text.as_str().with_context(|| format!("the page has no {selector}"))?;
        Ok(Vec::from_iter(text.split_whitespace()).join(" "))
    }

    /// Waits until an element shows all these texts, and returns all that it shows.
    pub async fn until_shown(&self, selector: &str, texts: &[&str]) -> String {
        eventually(&format!("{selector} shows {texts:?}"), PATIENCE, async || {
            let shown =
                self.text(selector).await.ok().filter(|shown| texts.iter().all(|text| shown.contains(text)));
            let all = if shown.is_some() { String::new() } else { self.text("body").await? };
            shown.with_context(|| format!("the page shows: {all}"))
        })
        .await
    }

    async fn on(&self, using: &str, value: &str, command: &str, body: Value) -> Result<()> {
        let find = async || self.send("/element", json!({"using": using, "value": value})).await;
        let found = retry(&format!("the page has {value}"), PATIENCE, find).await?;
        let id = found[ELEMENT].as_str().context("no element")?;
        self.send(&format!("/element/{id}/{command}"), body).await.map(drop)
    }

    /// Clicks the first link or button with this label, in the view or else in the frame around it.
    pub async fn press(&self, label: &str) -> Result<()> {
        let control = format!("//*[self::a or self::button][normalize-space()='{label}']");
        self.on(
            "xpath",
            &format!("(//main{control})[1] | /html[not(//main{control})]{control}"),
            "click",
            json!({}),
        )
        .await
    }

    /// Types in a field, in place of what it had.
    pub async fn fill(&self, selector: &str, text: &str) -> Result<()> {
        self.on("css selector", selector, "clear", json!({})).await?;
        self.on("css selector", selector, "value", json!({"text": text})).await
    }

    /// The errors since the last call, such as those of scripts and of the content security policy.
    pub async fn errors(&self) -> Result<Vec<String>> {
        let entries = self.send("/se/log", json!({"type": "browser"})).await?;
        let entries = entries.as_array().into_iter().flatten().filter(|entry| entry["source"] != "network");
        Ok(entries.map(|entry| entry["message"].to_string()).collect())
    }

    /// Saves the whole page as a PNG.
    pub async fn screenshot(&self, file: &Path) -> Result<()> {
        let size = &self.devtools("Page.getLayoutMetrics", json!({})).await?["cssContentSize"];
        let clip = json!({"x": 0, "y": 0, "width": size["width"], "height": size["height"], "scale": 1.5});
        let shot = self
            .devtools("Page.captureScreenshot", json!({"captureBeyondViewport": true, "clip": clip}))
            .await?;
        Ok(fs::write(file, STANDARD.decode(shot["data"].as_str().context("no picture")?)?)?)
    }
}
