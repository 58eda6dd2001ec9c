const domNode = document.getElementById("reference");
// No validator: it would send the schema's address to another site.
SwaggerUIBundle({ domNode, url: domNode.dataset.schema, validatorUrl: null, defaultModelsExpandDepth: 0 });
