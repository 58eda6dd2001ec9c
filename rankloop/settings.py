"""Django's settings. What an operator may change comes from the environment; docs/deployment.md lists it."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ

from rankloop import environment

env = environ.Env()
os.environ.update(environment.NO_TELEMETRY)

HOME = Path(env.str("RANKLOOP_HOME", "") or "~/.rankloop").expanduser().resolve()
HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
PUBLIC_URL = environment.public_url()
TEAM = PUBLIC_URL.startswith("https://")  # behind a proxy that ends TLS
REDIS_URL: str = env.str("REDIS_URL", "")
STORAGE_URL: str = env.str("RANKLOOP_STORAGE_URL", "")
PRIVATE_WEBHOOKS: bool = env.bool("RANKLOOP_PRIVATE_WEBHOOKS", False)
METRICS_TOKEN = environment.secret("RANKLOOP_METRICS_TOKEN", 20)
JSON_LOGS = environment.json_logs()

DEBUG = False
SECRET_KEY = environment.secret_key(HOME, TEAM)
_public = urlsplit(PUBLIC_URL)
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *filter(None, [_public.hostname])]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = TEAM
SECURE_SSL_HOST = _public.netloc
SECURE_HSTS_SECONDS = 365 * 24 * 3600 * TEAM
# HSTS for subdomains, and in browsers' own lists, binds hosts that are not ours. That is for the domain's owner to ask.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
# Cookies ignore the port, so the default names would clash with any other Django site on localhost.
SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = "rankloop_session", "rankloop_csrf"
SESSION_COOKIE_AGE = 30 * 24 * 3600
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "base-uri": ["'none'"],
        "object-src": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",  # also without OIDC, so that every install has the same tables
    "django_htmx",
    "drf_spectacular_sidecar",
    "rankloop",
    "rankloop.accounts",
    "rankloop.audit",
    "rankloop.jobs",
    "rankloop.catalog",
    "retrieval",
    "labeling",
    "training",
]
MIDDLEWARE = [
    "rankloop.operations.probes.answer_first",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "rankloop.operations.traffic.observe",
    "csp.middleware.CSPMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "rankloop.operations.outages.AskToRetry",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "rankloop.audit.web.Recorder",
]
ROOT_URLCONF = "rankloop.urls"

# A wheel holds templates/ and static/ inside the package, where Django finds them by itself.
_checkout = Path(__file__).resolve().parent.parent
_in_checkout = not (_checkout / "rankloop" / "templates").exists()
_templates = _checkout / ("templates" if _in_checkout else "rankloop/templates")
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_templates],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["rankloop.templatetags.display", "django.templatetags.static"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "rankloop.accounts.context.ways_in",
                "labeling.access.context",
            ],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_checkout / "static"] if _in_checkout else []
WHITENOISE_USE_FINDERS = True  # no collectstatic step
DATA_UPLOAD_MAX_NUMBER_FILES = 500  # each holds a file open; more go in a zip file
USE_I18N = False
TIME_ZONE = "UTC"

_database: dict[str, Any] = {"ENGINE": "django.db.backends.sqlite3", "NAME": HOME / "rankloop.sqlite3"}
if env.str("DATABASE_URL", ""):
    _database = env.db_url()
if _database.get("ENGINE") == "django.db.backends.sqlite3":
    # A deferred transaction that reads and then writes fails at once if another wrote between, whatever the timeout.
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
    }
else:
    _database["OPTIONS"] = {"connect_timeout": 10} | _database.get("OPTIONS", {})
DATABASES = {"default": _database | {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
# Failed sign-ins are counted here, so that all web processes share the count and none needs Redis to serve.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "rankloop_cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    },
    "throttle": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "OPTIONS": {"MAX_ENTRIES": 100_000}},
}

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL, LOGIN_REDIRECT_URL = "account_login", "/"
ACCOUNT_ADAPTER = "rankloop.accounts.adapter.Adapter"
ACCOUNT_LOGOUT_REDIRECT_URL = "account_login"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_RATE_LIMITS = {"reset_password": "20/h/ip,3/h/key", "manage_email": "10/h/user"}

OIDC = environment.oidc()
OIDC_SIGN_UP = "labeling.sign_up:by_invitation"
SOCIALACCOUNT_ADAPTER = "rankloop.accounts.oidc.Adapter"
MAIL = environment.mail()
globals().update(MAIL)
DEFAULT_FROM_EMAIL = environment.text("RANKLOOP_EMAIL_FROM") or f"Rankloop <rankloop@{_public.hostname or 'localhost'}>"
EMAIL_TIMEOUT = 15

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["rankloop.accounts.authentication.TokenAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["rankloop.api.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "EXCEPTION_HANDLER": "rankloop.api.handle_exception",
    "DEFAULT_THROTTLE_CLASSES": ["rankloop.api.Throttle"],
    "DEFAULT_THROTTLE_RATES": {"user": env.str("RANKLOOP_API_RATE", "") or "6000/min"},
    "DEFAULT_PAGINATION_CLASS": "rankloop.api.Pagination",
    "DEFAULT_SCHEMA_CLASS": "rankloop.schema.Schema",
    "URL_FORMAT_OVERRIDE": None,  # `format` names an export format
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Rankloop",
    "VERSION": "1",
    "DESCRIPTION": "Send `Authorization: Token ...`. Every error is an object with one sentence under `detail`.",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "SERVE_AUTHENTICATION": [
        "rankloop.accounts.authentication.TokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "COMPONENT_SPLIT_REQUEST": True,
}

# Kind of job: its function and its queue. Workers that join one run `follow` in the same module.
JOB_KINDS = {
    "import": ("labeling.importing.job:run", "default"),
    "snapshot": ("labeling.snapshots:run", "default"),
    "figures": ("labeling.figures:run", "default"),
    "erase": ("labeling.erasure:run", "default"),
    "webhook": ("labeling.webhooks:run", "webhooks"),
    "index": ("retrieval.building:run", "index"),
    "generate": ("labeling.generation:run", "generate"),
    "judge": ("labeling.judging:run", "generate"),
    "order": ("training.selection:order", "generate"),
    "audit": ("training.selection:audit", "generate"),
    "evaluate": ("training.evaluations:run", "generate"),
    "train": ("training.job:run", "train"),
}
# Jobs that one device runs at once, by queue. Imports and generation never wait behind training.
JOB_SLOTS = {"default": 4, "webhooks": 2, "index": 1, "generate": 1, "train": 1}
JOB_CHORES = ["rankloop.jobs.services:recover", "labeling.webhooks:announce"]  # on each of the dispatcher's ticks
JOB_STALE_SECONDS = 30
JOB_MAX_CRASHES = 5

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "chosen": {"()": "rankloop.operations.json_logs.Formatter"}
        if JSON_LOGS
        else {"class": "rankloop.redaction.Formatter", "format": "%(asctime)s %(levelname)s %(message)s"}
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "chosen"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "rankloop": {"level": "INFO" if JSON_LOGS else "WARNING"},
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
        "waitress.queue": {"level": "ERROR"},
    },
}
