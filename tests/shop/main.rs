//! breakfix beside apps that are not its own: real nginx, Redis and PostgreSQL.
#![cfg(test)]

#[expect(dead_code, reason = "tests/kind uses the rest")]
#[path = "../kind/support.rs"]
mod support;
#[path = "../kind/staging/image.rs"]
mod image;
#[expect(dead_code, reason = "tests/kind uses the rest")]
#[path = "../kind/staging/shop.rs"]
mod shop;
mod fixture;

mod broken;
mod health;
mod unusual;
