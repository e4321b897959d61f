"""Loads the settings and opens the database for server-side commands, or exits with an error message."""

import sqlite3
import sys

from alembic.util import CommandError
from pydantic import ValidationError
from sqlalchemy.exc import SQLAlchemyError

from ..db.database import Database
from ..db.migrate import migrate_database
from ..settings import Settings


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        sys.exit("\n".join(f"ENSEMBLERY_{str(detail['loc'][0]).upper()}: {detail['msg']}" for detail in error.errors()))


def open_database(settings: Settings, *, must_exist: bool = False) -> Database:
    """Open and migrate the database. `must_exist` prevents creating a SQLite file in the wrong directory."""
    try:
        database = Database(settings.database_url)
        if must_exist and database.sqlite_path and not database.sqlite_path.exists():
            sys.exit(f"There is no database at {database.sqlite_path}. Use the server's directory and settings.")
        migrate_database(database)
    except CommandError as error:
        sys.exit(f"The database was created by a newer version of Ensemblery, or by another program. {error}")
    except (SQLAlchemyError, sqlite3.Error, ValueError, ImportError) as error:
        sys.exit(f"Cannot open the database at ENSEMBLERY_DATABASE_URL: {getattr(error, 'orig', error)}")
    return database
