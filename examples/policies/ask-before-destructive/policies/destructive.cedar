@id("everything")
permit (principal, action, resource);

// etdi infers the label from the definition that you accepted. `labels` in etdi.toml overrules it.
@id("destructive")
@ask("It can delete or overwrite something.")
permit (principal, action, resource)
when { principal.labels.contains("destructive") };
