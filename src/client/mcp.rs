//! MCP on standard input and output. The tools are the server's own: each call is passed on to its `/mcp`.

use anyhow::{Context, Result};
use http::Method;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ListToolsResult, PaginatedRequestParams, ServerConfig,
    },
    service::{RequestContext, ServerInitializeError},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Lender, Tunnel, head, refusal_status};
use crate::server::{mcp, service::Loan};

pub struct Bridge {
    pub tunnel: Tunnel,
    pub lender: Lender,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Reply<T> {
    Result { result: T },
    Error { error: ErrorData },
}

impl Bridge {
    /// Until standard input closes.
    pub async fn serve_stdio(self) -> Result<()> {
        match self.serve(rmcp::transport::stdio()).await {
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            running => Ok(running.context("starting the MCP session")?.waiting().await.map(drop)?),
        }
    }

    async fn ask<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T, ErrorData> {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let send = async || {
            let head = head(Method::POST, "/mcp", &self.lender.credentials.token().await?);
            self.tunnel
                .exchange(
                    head.header(Loan::HEADER, self.lender.loan.to_string()),
                    Some(request.clone()),
                )
                .await
        };
        let mut reply = send().await;
        if reply.as_ref().is_err_and(|error| refusal_status(error) == Some(401)) {
            self.lender.credentials.forget().await;
            reply = send().await;
        }
        match reply {
            Ok(Reply::Result { result }) => Ok(result),
            Ok(Reply::Error { error }) => Err(error),
            Err(error) => Err(ErrorData::internal_error(format!("{error:#}"), None)),
        }
    }
}

impl ServerHandler for Bridge {
    fn get_info(&self) -> ServerConfig {
        mcp::description()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.ask("tools/list", json!({})).await
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let params = json!({"name": request.name, "arguments": request.arguments.unwrap_or_default()});
        let called = context
            .ct
            .run_until_cancelled(self.ask::<CallToolResult>("tools/call", params))
            .await;
        called
            .unwrap_or_else(|| Err(ErrorData::internal_error("the call was cancelled", None)))
            .map(Into::into)
    }
}
