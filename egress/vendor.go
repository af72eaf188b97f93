package egress

import (
	"net/http"

	"sbx/internal/config"
)

// vendorError is a refusal in the shape that clients of that wire format show.
func vendorError(api config.API, no *refusal, text string) any {
	type object = map[string]any
	unpaid := no.status == http.StatusPaymentRequired
	switch api {
	case config.Messages:
		kind := "permission_error"
		if unpaid {
			kind = "billing_error"
		}
		return object{"type": "error", "error": object{"type": kind, "message": text}}
	case config.Gemini:
		return object{"error": object{"code": no.status, "message": text, "status": "FAILED_PRECONDITION"}}
	case config.Ollama:
		return object{"error": text}
	}
	return object{"error": object{"message": text, "type": "sbx_refused", "param": nil, "code": no.rule}}
}
