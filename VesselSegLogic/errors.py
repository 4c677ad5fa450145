"""The errors that users see."""


class VesselSegError(Exception):
    """A problem that the user can put right. Its message names the cause and the remedy."""


class Cancelled(Exception):  # noqa: N818 - a request, not an error
    """The caller asked for the run to stop."""
