"""Runs at startup with the service's connection, or from the `alembic` command in a checkout."""

from alembic import context

if (connection := context.config.attributes.get("connection")) is not None:
    context.configure(connection=connection)
    context.run_migrations()
else:
    from ensemblery.db.database import Database
    from ensemblery.db.rows import Base
    from ensemblery.settings import Settings

    with Database(Settings().database_url).begin_write() as session:
        context.configure(connection=session.connection(), target_metadata=Base.metadata, render_as_batch=True)
        context.run_migrations()
