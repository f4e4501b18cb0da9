routine_templates += {}
