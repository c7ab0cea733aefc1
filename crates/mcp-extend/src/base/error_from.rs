//! What `?` turns into an [`Error`]. An error that was made for a peer stays as it is, also inside a
//! box. Any other is internal, so its details stay in the log.

use rmcp::{ErrorData, RmcpError, ServiceError};

use crate::base::{BoxError, Error, ErrorKind, Reason};

impl From<Reason> for Error {
    fn from(reason: Reason) -> Self {
        Self::local(ErrorKind::Cancelled(reason), reason.to_string())
    }
}

impl From<ErrorData> for Error {
    fn from(error: ErrorData) -> Self {
        let converted = Self::new(error.code.0, error.message);
        match error.data {
            Some(data) => converted.with_data(data),
            None => converted,
        }
    }
}

impl From<Error> for ErrorData {
    fn from(error: Error) -> Self {
        let decoded = error.into_wire().decode();
        decoded.unwrap_or_else(|_| Self::internal_error("Internal error", None))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::internal(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::invalid(error)
    }
}

impl From<BoxError> for Error {
    fn from(error: BoxError) -> Self {
        match error.downcast::<Self>().map_err(|other| other.downcast::<ErrorData>()) {
            Ok(ours) => *ours,
            Err(Ok(data)) => (*data).into(),
            Err(Err(other)) => Self::internal(other),
        }
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        match error.downcast::<Self>().map_err(anyhow::Error::downcast::<ErrorData>) {
            Ok(ours) => ours,
            Err(Ok(data)) => data.into(),
            Err(Err(other)) => Self::internal(other),
        }
    }
}

impl From<ServiceError> for Error {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(data) => Self::from_wire(Self::from(data).into_object()),
            ServiceError::Timeout { .. } => Reason::TimedOut.into(),
            ServiceError::TransportClosed | ServiceError::TransportSend(_) => {
                Self::local(ErrorKind::Transport, error)
            }
            other => Self::internal(other),
        }
    }
}

impl From<RmcpError> for Error {
    fn from(error: RmcpError) -> Self {
        Self::internal(error)
    }
}
