"""Plays breakfix's episodes over its REST API."""

from breakfix.async_client import Action, AsyncClient, AsyncEpisode
from breakfix.client import Client, Episode
from breakfix.connection import connect
from breakfix.errors import ApiError, BreakfixError, EpisodeEndedError, HarnessError, UnreachableError
from breakfix.gym import Env

__all__ = [
    "Action",
    "ApiError",
    "AsyncClient",
    "AsyncEpisode",
    "BreakfixError",
    "Client",
    "Env",
    "Episode",
    "EpisodeEndedError",
    "HarnessError",
    "UnreachableError",
    "connect",
]
