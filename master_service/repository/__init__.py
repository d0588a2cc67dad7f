"""The database: tables, migrations and stores."""
