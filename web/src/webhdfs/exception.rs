//! Errors as Hadoop's clients expect them.

use std::fmt::Display;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use verbline_client::ErrorKind;
use verbline_hadoop::{class_of, classes};

pub(super) type Outcome<T = Response> = Result<T, RemoteException>;

#[derive(Debug)]
pub(super) struct RemoteException {
    status: StatusCode,
    class: &'static str,
    message: String,
}

impl RemoteException {
    pub fn bad_parameter(name: &str, problem: impl Display) -> Self {
        ErrorKind::InvalidArgument
            .because(format_args!("Invalid value for webhdfs parameter \"{name}\": {problem}"))
            .into()
    }

    pub fn unsupported(operation: &str) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            class: classes::UNSUPPORTED,
            message: format!("{operation} is not supported"),
        }
    }

    pub fn unauthenticated(problem: &str) -> Self {
        let message = format!(
            "{problem}; make one with `verbline token USER`, and pass it in the header \
             X-Hadoop-Delegation-Token or as delegation="
        );
        Self { status: StatusCode::UNAUTHORIZED, class: "java.lang.SecurityException", message }
    }

    /// The same error, with the path that the client knows in the place of a `hidden` one.
    pub fn replace_path(self, hidden: &str, known: &str) -> Self {
        Self { message: self.message.replace(hidden, known), ..self }
    }
}

impl From<verbline_client::Error> for RemoteException {
    fn from(error: verbline_client::Error) -> Self {
        let (status, class) = match error.kind() {
            kind @ (ErrorKind::NotFound | ErrorKind::IsDirectory) => {
                (StatusCode::NOT_FOUND, class_of(kind))
            }
            ErrorKind::BadName | ErrorKind::InvalidArgument => {
                (StatusCode::BAD_REQUEST, "java.lang.IllegalArgumentException")
            }
            kind => (StatusCode::FORBIDDEN, class_of(kind)),
        };
        Self { status, class, message: error.to_string() }
    }
}

impl From<std::io::Error> for RemoteException {
    fn from(error: std::io::Error) -> Self {
        error
            .downcast::<verbline_client::Error>()
            .unwrap_or_else(|other| ErrorKind::Other.because(other))
            .into()
    }
}

impl From<verbline_conf::Error> for RemoteException {
    fn from(error: verbline_conf::Error) -> Self {
        ErrorKind::Other.because(error).into()
    }
}

impl IntoResponse for RemoteException {
    fn into_response(self) -> Response {
        let exception = serde_json::json!({
            "exception": self.class.rsplit('.').next(),
            "javaClassName": self.class,
            "message": self.message,
        });
        let body = Json(serde_json::json!({ "RemoteException": exception }));
        let mut response = (self.status, body).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            let challenge = HeaderValue::from_static("Bearer");
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }
}
