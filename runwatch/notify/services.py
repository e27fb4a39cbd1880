"""Make Apprise's plugin for a URL, with its defaults changed where they would lose an alert."""

from typing import Any

# Apprise sends every notification at one middling priority, which these services let wait until
# morning. A priority in the URL is kept.
_URGENT = {
    "opsgenie": {"priority": "P1"},
    "jira": {"priority": "P1"},
    "squadcast": {"priority": "P1"},
    "ilert": {"priority": "high"},
    "pagertree": {"urgency": "critical"},
    "pover": {"priority": "high"},
    "ntfy": {"priority": "max"},
    "ntfys": {"priority": "max"},
    "gotify": {"priority": "high"},
    "gotifys": {"priority": "high"},
}
# Their other actions apply to an alert that the same plugin object opened. With none, they make no
# request and report success.
_MUST_OPEN_ALERT = ("opsgenie", "jira")


def service_for(url: str, *, urgent: bool = False) -> Any:
    """None if Apprise cannot use the URL."""
    from apprise import Apprise, AppriseAsset
    from apprise.plugins import url_to_dict

    asset = AppriseAsset(
        app_id="runwatch",
        app_desc="runwatch",
        app_url="",
        image_url_mask="",
        image_url_logo="",
        # A redirect turns a POST into a GET, and a sign-in page's 200 would pass for delivery.
        http_redirects=False,
    )
    parse: Any = url_to_dict
    try:
        settings = parse(url)
        for name, value in _URGENT.get(settings["schema"], {}).items() if urgent else ():
            settings[name] = settings.get(name) or value
        if settings["schema"] in _MUST_OPEN_ALERT:
            settings["action"] = "new"
        service: Any = Apprise.instantiate(settings, asset=asset)
    except Exception:  # a plugin's parser may raise anything, quoting the URL
        return None
    if service is not None and settings["schema"] in ("mailto", "mailtos"):
        _mail_copies_separately(service)
    return service


def takes_attachments(url: str) -> bool:
    service = service_for(url)
    # Slack's plugin claims them in every mode, and drops them unless it has a bot's token.
    if getattr(service, "service_name", None) == "Slack":
        return bool(service.mode == "bot")
    return bool(getattr(service, "attachment_support", False))


def _mail_copies_separately(mail: Any) -> None:
    """Apprise takes a mail for undelivered if one copy is refused, so a retry would repeat it."""
    copies = (mail.cc | mail.bcc) - {address for _, address in mail.targets}
    mail.targets += [(False, address) for address in sorted(copies)]
    mail.cc, mail.bcc = set(), set()
