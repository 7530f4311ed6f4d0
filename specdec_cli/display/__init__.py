"""The only importer of rich: live text, tables, charts and exports."""
