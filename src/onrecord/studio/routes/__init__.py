"""One module for each part of Studio. A GET changes nothing."""

from onrecord.studio.routes import access

ROUTERS = [access.router]
