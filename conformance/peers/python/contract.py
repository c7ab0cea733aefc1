"""What the server and the client on the Python SDK share. See ../README.md."""

from typing import Any

from mcp import Method
from pydantic import BaseModel, Field

EXTENSION = "com.example/peers"
TRACE = "com.example/trace"


class Text(BaseModel):
    text: str
    meta: dict[str, Any] = Field(default_factory=dict, alias="_meta")


SHOUT = Method("com.example/shout", Text, Text)
